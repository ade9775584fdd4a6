//! A limit on how long a call to the API server may take. kube sets none, so a connection that dies in silence would
//! hold up an object for ever.

use std::time::Duration;

const ONE_CALL: Duration = Duration::from_secs(15);

/// For any connection, which covers the lists behind a watch. It outlasts an idle watch, and the time that its
/// connection has lain in the pool.
pub(crate) const SILENCE: Duration = Duration::from_secs(400);

pub(crate) async fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    tokio::time::timeout(ONE_CALL, call).await.map_err(|late| kube::Error::Service(late.into()))?
}
