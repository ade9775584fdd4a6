//! When a request began to wait. The operator learns of things late, so only bounds are known.

use tokio::time::Instant;

use super::Object;

/// The size and the reservation that a request is for.
type Terms = (u32, u32, Option<String>);

pub(crate) struct Wait {
    /// The operator cannot date it earlier than this.
    pub(crate) earliest: Instant,
    /// Nor later than this: since then the status has said that it is in line.
    pub(crate) latest: Option<Instant>,
    terms: Terms,
    edited: Instant,
    /// The terms that a status has described.
    acknowledged: Terms,
    is_held_back: bool,
}

fn terms(object: &Object) -> Terms {
    (object.chips, object.least, object.reservation.clone())
}

impl Wait {
    pub(super) fn begin(object: &Object) -> Self {
        let (now, terms) = (Instant::now(), terms(object));
        Self { earliest: now, latest: None, acknowledged: terms.clone(), terms, edited: now, is_held_back: false }
    }

    /// Being suspended, denied or edited to other terms starts the wait anew.
    pub(super) fn follow(&mut self, object: &Object) {
        let now = Instant::now();
        if self.terms != terms(object) {
            (self.terms, self.edited, self.latest) = (terms(object), now, None);
        }
        self.latest.take_if(|_| object.is_suspended());
        if !object.is_current() {
            return;
        }
        if self.acknowledged != self.terms {
            (self.acknowledged, self.earliest) = (self.terms.clone(), self.earliest.max(self.edited));
        }
        let is_held_back = object.is_held_back();
        if std::mem::replace(&mut self.is_held_back, is_held_back) || is_held_back {
            self.earliest = now;
        }
        let is_in_line = !is_held_back && matches!(object.cause(), "ReservationExhausted" | "Queued");
        self.latest = is_in_line.then(|| self.latest.unwrap_or(now));
    }
}
