//! Writes: first the wait for a permit, then one attempt.

use slicekeeper_wire::{Operation, Write};
use uuid::Uuid;

use super::Client;
use crate::http::{WriteError, garbled, parse};
use crate::limit::{Quota, Slot};

/// Leave to send one write at once. It holds a connection, so use it or drop it soon; one that is dropped costs no
/// quota. A `get` is safe meanwhile, but a list of a group's instances or errors waits in the same line as writes.
#[must_use]
pub struct Permit(Slot);

impl Client {
    /// Does all the waiting that a write needs, in order of arrival. That can take minutes, so check afterwards
    /// that the write is still wanted and still yours to make.
    pub async fn permit(&self, write: &Write) -> Permit {
        let slot = self.shared.limits.write(write.target.project(), Quota::of_write(write)).await;
        // Renews the token now, if it is due. `send` reports a failure.
        let _ = self.identity.token(&self.shared.http, None).await;
        Permit(slot)
    }

    /// Sends a write once. Where the API [takes](Write::takes_request_id) a `request_id`, it ignores a repeat with
    /// the same one, so use a new id for each intended action and the old one to settle an unknown outcome.
    pub async fn send(&self, permit: Permit, write: &Write, request_id: Uuid) -> Result<Operation, WriteError> {
        let mut request = write.request.clone();
        if write.takes_request_id() {
            request.query.push(("requestId", request_id.to_string()));
        }
        let body = self.call(&request, permit.0, self.shared.http.timeout).await?;
        let json = parse(&body).map_err(WriteError::Unknown)?;
        Operation::parse(request.api(), write.target.collection(), json).map_err(|it| WriteError::Unknown(garbled(it)))
    }
}
