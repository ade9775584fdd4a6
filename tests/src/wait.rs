//! The one way in which tests wait: ask again until the answer comes or the deadline passes.

use std::env;
use std::time::{Duration, Instant};

/// Long enough for a loaded machine. `SLICEKEEPER_TEST_TIMEOUT`, in seconds, shortens it while a test is being written.
pub(crate) fn deadline() -> Duration {
    let seconds = env::var("SLICEKEEPER_TEST_TIMEOUT").map(|text| text.parse().expect("a timeout in seconds"));
    Duration::from_secs(seconds.unwrap_or(120))
}

/// The first answer that `ask` gives, or `None` at the deadline.
pub async fn poll<T, F: Future<Output = Option<T>>>(mut ask: impl FnMut() -> F) -> Option<T> {
    let start = Instant::now();
    loop {
        if let Some(answer) = ask().await {
            return Some(answer);
        }
        if start.elapsed() > deadline() {
            return None;
        }
        tokio::time::sleep((start.elapsed() / 5).clamp(Duration::from_millis(10), Duration::from_millis(200))).await;
    }
}
