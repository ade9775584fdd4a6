//! Follows an operation to its end.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use slicekeeper_wire::{Api, ApiError, Operation, Request};
use tokio::time::{Instant, sleep, sleep_until};

use super::Client;
use super::read::found;
use crate::limit::Quota;

const FIRST_INTERVAL: Duration = Duration::from_millis(50);
const LONGEST_INTERVAL: Duration = Duration::from_secs(5);

/// From the start of one poll to the start of the next, so that a long poll which returns early cannot spin.
const INTERVALS: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(FIRST_INTERVAL)
    .with_factor(1.5)
    .with_max_delay(LONGEST_INTERVAL)
    .without_max_times();

/// How many ordinary timeouts a long poll gets. With the default, that outlasts the two minutes that Google takes.
const LONG_POLL_TIMEOUTS: u32 = 5;

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Succeeded,
    Failed(ApiError),
    /// Google no longer knows the operation. Only its target can tell how it went.
    Forgotten,
}

impl Client {
    /// Waits until an operation is done, however long that takes. An error says only that Google could not be
    /// asked: the operation goes on, and can be waited for again.
    pub async fn wait(&self, operation: &Operation) -> Result<Ending, ApiError> {
        let (mut latest, mut intervals) = (operation.clone(), INTERVALS.build());
        if !latest.done && operation.api != Api::Compute {
            sleep(FIRST_INTERVAL).await;
        }
        while !latest.done {
            let next_poll = Instant::now() + intervals.next().unwrap_or(LONGEST_INTERVAL);
            let Some(polled) = self.poll(operation).await? else { return Ok(Ending::Forgotten) };
            if !polled.done {
                sleep_until(next_poll).await;
            }
            latest = polled;
        }
        Ok(latest.error.map_or(Ending::Succeeded, Ending::Failed))
    }

    /// Polls long where the API can and a connection is free. Otherwise, or if that fails, it just asks.
    async fn poll(&self, operation: &Operation) -> Result<Option<Operation>, ApiError> {
        let Operation { api, id, .. } = operation;
        let parse = |body: &[u8]| Operation::parse(*api, id.collection(), serde_json::from_slice(body)?);
        if let Some(request) = Request::wait(operation)
            && let Some((slot, _connection)) = self.shared.limits.long_poll(id.project()).await
            && let Ok(body) =
                self.call(&request, slot, self.shared.http.timeout.saturating_mul(LONG_POLL_TIMEOUTS)).await
            && let Ok(polled) = parse(&body)
        {
            return Ok(Some(polled));
        }
        found(self.read(id.project(), Quota::ComputePoll.in_api(*api), &Request::poll(operation), parse).await)
    }
}
