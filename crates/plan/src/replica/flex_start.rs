//! How much of a flex-start run a repair may buy.

use jiff::{SignedDuration, Timestamp};

/// Google sells no less.
pub(crate) const SHORTEST_RUN: SignedDuration = SignedDuration::from_mins(10);

/// What the next request of a replica is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Remainder {
    /// No run has been cut short, or the spec asks for the next one anyway.
    Whole,
    Left {
        end: Timestamp,
        length: SignedDuration,
    },
    /// A run has been cut short, and this is why the rest of it is not bought.
    Nothing(&'static str),
}

impl Remainder {
    /// `interrupted` is the end of a run that has lost its VMs.
    pub(super) fn of(interrupted: Option<Timestamp>, renews: bool, now: Timestamp) -> Self {
        match interrupted.map(|end| (end, time_left(end, now))) {
            Some((end, Some(length))) => Self::Left { end, length },
            Some((_, None)) if !renews => Self::Nothing("too little of the flex-start run is left to ask for"),
            _ => Self::Whole,
        }
    }

    /// The end of the run whose rest is to be bought.
    pub(crate) fn end(self) -> Option<Timestamp> {
        if let Self::Left { end, .. } = self { Some(end) } else { None }
    }
}

/// The whole minutes until a run's end, if they are enough to ask for.
pub(crate) fn time_left(end: Timestamp, now: Timestamp) -> Option<SignedDuration> {
    Some(SignedDuration::from_mins(end.duration_since(now).as_mins())).filter(|left| *left >= SHORTEST_RUN)
}
