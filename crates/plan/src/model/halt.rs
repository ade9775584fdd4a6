//! Why a reconcile ends before its decision.

use std::fmt::Display;

use slicekeeper_wire::ApiError;

use super::blocker::Blocker;
use crate::catalog::ShapeError;

/// Why a read has no answer.
#[derive(Clone, Debug, PartialEq)]
pub enum Unread {
    /// It has been asked for; the object is woken when it arrives.
    NotYet,
    Failed(ApiError),
}

/// Why a reconcile ends before its decision.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    /// A read is on its way. Nothing is reported.
    NotYet,
    /// Something could not be read, so the state of the hardware is unknown.
    Unobserved(Blocker),
    Blocked(Blocker),
}

impl Halt {
    pub(crate) fn unread(what: impl Display, unread: Unread) -> Self {
        match unread {
            Unread::NotYet => Self::NotYet,
            Unread::Failed(error) => Self::Unobserved(Blocker::unread(what, &error)),
        }
    }

    /// For a read that the object can do without: waits for the answer, and hands back a failure instead of halting.
    pub(crate) fn tolerate<T>(read: Result<T, Self>) -> Result<Result<T, Blocker>, Self> {
        match read {
            Ok(value) => Ok(Ok(value)),
            Err(Self::NotYet) => Err(Self::NotYet),
            Err(Self::Unobserved(blocker) | Self::Blocked(blocker)) => Ok(Err(blocker)),
        }
    }
}

impl From<Blocker> for Halt {
    fn from(blocker: Blocker) -> Self {
        Self::Blocked(blocker)
    }
}

impl From<ShapeError> for Halt {
    fn from(error: ShapeError) -> Self {
        Self::Blocked(error.into())
    }
}
