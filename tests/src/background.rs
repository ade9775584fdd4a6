//! The runtime of all that must go on while a test's own runtime is busy, blocked in a destructor, or gone.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    slicekeeper_sandbox::use_ring();
    Builder::new_multi_thread().worker_threads(4).enable_all().build().expect("a runtime")
});

pub(crate) async fn run<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    RUNTIME.spawn(work).await.expect("the background task does not panic")
}

/// For destructors. `work` may borrow, since this thread waits for it.
pub(crate) fn block_on<T: Send>(work: impl Future<Output = T> + Send) -> T {
    // A thread of its own, since this one may belong to a test's runtime.
    std::thread::scope(|scope| {
        scope.spawn(|| RUNTIME.block_on(work)).join().expect("the background task does not panic")
    })
}
