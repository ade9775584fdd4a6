//! How far Google's clock is from ours. Reservations start and end by Google's.

use jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;

/// Clocks closer than this count as equal.
const TOLERANCE: SignedDuration = SignedDuration::from_secs(5);
/// The resolution of a `Date` header.
const SECOND: SignedDuration = SignedDuration::from_secs(1);

#[derive(Default)]
pub(crate) struct Clock {
    offset: watch::Sender<SignedDuration>,
}

impl Clock {
    pub(crate) fn subscribe(&self) -> watch::Receiver<SignedDuration> {
        self.offset.subscribe()
    }

    /// Takes note of a `Date` that Google wrote at some moment between `sent` and `received`.
    ///
    /// The offset moves only when the reply contradicts it, so that neither a slow reply nor a paused process moves
    /// it. It errs on the early side: a start time is never thought to have come before it has.
    pub(crate) fn observe(&self, date: Timestamp, sent: Timestamp, received: Timestamp) {
        let (least, most) = (date.duration_since(received), date.duration_since(sent) + SECOND);
        let estimate = if least <= TOLERANCE && most >= -TOLERANCE { SignedDuration::ZERO } else { least };
        self.offset.send_if_modified(|offset| {
            let moves = *offset != estimate && !(least - SECOND..=most + SECOND).contains(offset);
            if moves {
                *offset = estimate;
            }
            moves
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The offset in seconds after replies given as (date, sent, received), and whether the last one woke anybody.
    fn after(replies: &[(i64, i64, i64)]) -> (i64, bool) {
        let (clock, at) = (Clock::default(), |second| Timestamp::from_second(second).unwrap());
        let mut offset = clock.subscribe();
        for (date, sent, received) in replies {
            offset.mark_unchanged();
            clock.observe(at(*date), at(*sent), at(*received));
        }
        (offset.borrow().as_secs(), offset.has_changed().unwrap())
    }

    #[test]
    fn a_small_difference_counts_as_none() {
        assert_eq!(after(&[(104, 100, 100)]), (0, false));
        assert_eq!(after(&[(96, 100, 100)]), (0, false));
    }

    #[test]
    fn a_large_difference_is_reported_once() {
        assert_eq!(after(&[(3700, 100, 100)]), (3600, true));
        assert_eq!(after(&[(3700, 100, 100), (3711, 110, 110)]), (3600, false));
        assert_eq!(after(&[(3700, 100, 100), (110, 110, 110)]), (0, true));
        assert_eq!(after(&[(40, 100, 100)]), (-60, true));
    }

    #[test]
    fn a_reply_that_is_read_late_moves_nothing() {
        assert_eq!(after(&[(100, 100, 160)]), (0, false));
        assert_eq!(after(&[(3700, 100, 100), (3710, 110, 170)]), (3600, false));
    }
}
