//! Where this cluster stands among those of its installation, and what it may do there.

use jiff::Timestamp;
use slicekeeper_api::{Cause, ConditionType};

use crate::model::{Blocker, Condition, Purpose};

/// Where this cluster stands among those of its installation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Peers {
    pub rank: Rank,
    /// A cluster that came after this one, alive or not, and when it last said that it has objects.
    pub last_in_use: Option<(Rival, Timestamp)>,
    /// The last look failed, so another cluster may have come.
    pub unread: Option<Blocker>,
    /// Google will not let this cluster see others or be seen.
    pub warning: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, strum::Display)]
pub enum Rank {
    #[default]
    Alone,
    /// No look has succeeded yet.
    Unknown,
    #[strum(to_string = "First")]
    First(Rival),
    #[strum(to_string = "Second")]
    Second(Rival),
    #[strum(to_string = "HandedOver")]
    HandedOver(Rival),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rival {
    pub cluster: String,
    /// It has given a sign of life since this cluster came.
    pub has_answered: bool,
    /// The `--take-over` that outranks it.
    pub take_over: u32,
}

impl Peers {
    pub(crate) fn may_acquire(&self) -> bool {
        !matches!(self.rank, Rank::Second(_) | Rank::HandedOver(_))
    }

    /// Why a write may not be sent, if so.
    pub(crate) fn forbids(&self, purpose: Purpose) -> Option<Blocker> {
        let is_allowed = match self.rank {
            Rank::Second(_) | Rank::HandedOver(_) => false,
            Rank::Unknown => purpose == Purpose::Prepare,
            Rank::First(_) => !purpose.gives_up(),
            Rank::Alone => !purpose.gives_up() || self.unread.is_none(),
        };
        if is_allowed { None } else { self.conflict().or_else(|| self.unread.clone()) }
    }

    pub(crate) fn condition(&self) -> Option<Condition> {
        let Blocker { message, remedy, .. } = self.conflict()?;
        Some(Condition::holds(ConditionType::SharedInstallation, &self.rank, format!("{message}; {remedy}")).warning())
    }

    /// The old cluster may be cleared out during a move. Those deletions never become orders by the new one's silence.
    pub(crate) fn holds_deletion(&self, waiting_since: Timestamp) -> Option<Blocker> {
        let (rival, _) =
            self.last_in_use.as_ref().filter(|(_, at)| self.rank == Rank::Alone && *at >= waiting_since)?;
        Some(rival.conflict("had objects after this one was deleted, and has fallen silent, so its hardware stays"))
    }

    pub fn conflict(&self) -> Option<Blocker> {
        let (rival, situation) = match &self.rank {
            Rank::Alone | Rank::Unknown => return None,
            Rank::First(rival) => {
                (rival, "runs this installation too; only this one may acquire and repair, and neither may destroy")
            }
            Rank::Second(rival) if rival.has_answered => {
                (rival, "runs this installation too; only that one may acquire and repair, and neither may destroy")
            }
            Rank::Second(rival) => {
                (rival, "ran this installation first; unless it answers, this one carries on within two minutes")
            }
            Rank::HandedOver(rival) => (rival, "has taken this installation over; this one changes nothing"),
        };
        Some(rival.conflict(situation))
    }
}

impl Rival {
    fn conflict(&self, situation: &str) -> Blocker {
        let Self { cluster, take_over, .. } = self;
        let remedy = format!(
            "set the chart's takeOver: {take_over}, or --take-over={take_over}, in the cluster that is to keep the hardware"
        );
        Blocker::new(Cause::InstallationConflict, format!("cluster {cluster} {situation}")).remedy(remedy)
    }
}
