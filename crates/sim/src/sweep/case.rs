//! A case of the sweep: one fault, at one call, in one step of a scenario. Its name says all of that.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, anyhow};
use strum::VariantArray;

use super::scenario::Step;
use crate::world::{CallFault, CallName};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub enum Fault {
    Call(CallFault),
    Incident(Incident),
}

/// Something that happens to the operator, the object or all of Google while a call is on its way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantArray)]
pub enum Incident {
    /// The operator is killed, and the call never arrives.
    DieBefore,
    /// The call is carried out, and the operator is killed before it hears of that.
    DieAfter,
    /// The same, and the status is wiped, with the state in it.
    Restore,
    /// The same, and only the state is wiped.
    LoseState,
    /// The same, and status and state are those of a copy from before this step.
    Rollback,
    /// Under the running operator, a backup tool applies a copy from before this step, with its state. The
    /// user's spec follows once the operator has seen that.
    Reapply,
    /// The object is deleted, has to leave nothing behind, and is then applied again.
    Delete,
    /// As `Restore`, and the object is deleted during the new operator's first reconcile. That ends the run.
    DeleteInFirstReconcile,
    /// The object is removed by force and at once applied again, under the running operator.
    Recreate,
    /// The edit is taken back, and made again once the operator has seen that.
    Waver,
    /// Google answers 503 to everything for ten minutes.
    Outage,
    /// Google answers 503 to every read for a while, and takes writes.
    FailedReread,
    /// A second cluster of the same installation gets the same manifests, is cleared out, and dies.
    SecondInstallation,
}

impl Fault {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        let incidents = Incident::VARIANTS.iter().copied().map(Self::Incident);
        CallFault::VARIANTS.iter().copied().map(Self::Call).chain(incidents)
    }

    /// Whether it makes sense at this call, in the step with this index.
    pub(super) fn fits(self, call: &CallName, index: usize, step: &Step) -> bool {
        use Incident::*;
        let is_edit = index > 0 && step.spec.is_some();
        !step.except.contains(&self)
            && match self {
                Self::Call(fault) => fault.fits(call),
                Self::Incident(DieBefore | DieAfter | Restore) => true,
                Self::Incident(LoseState) => call.is_write(),
                Self::Incident(Rollback) => index > 0 || call.is_write(),
                Self::Incident(Delete) => index == 0,
                Self::Incident(DeleteInFirstReconcile) => call.is_write() && !step.delete,
                Self::Incident(Recreate) => !step.delete,
                Self::Incident(Waver) => is_edit,
                Self::Incident(Reapply) => is_edit && call.is_write(),
                Self::Incident(Outage | SecondInstallation) => call.is_to_google() && call.is_write(),
                Self::Incident(FailedReread) => call.is_to_google() && !call.is_write(),
            }
    }

    /// Whether the user changes their mind, which may cost hardware that a clean run keeps.
    pub(super) fn changes_the_wish(self) -> bool {
        matches!(self, Self::Incident(Incident::Delete | Incident::Waver | Incident::Reapply))
    }

    pub(super) fn ends_the_run(self) -> bool {
        self == Self::Incident(Incident::DeleteInFirstReconcile)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Call(fault) => fault.fmt(f),
            Self::Incident(incident) => incident.fmt(f),
        }
    }
}

impl TryFrom<String> for Fault {
    type Error = anyhow::Error;

    fn try_from(name: String) -> anyhow::Result<Self> {
        let fault = name.parse().map(Self::Call).or_else(|_| name.parse().map(Self::Incident));
        fault.map_err(|_| anyhow!("there is no fault {name:?}"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Case {
    pub scenario: String,
    pub step: usize,
    pub fault: Fault,
    pub call: CallName,
    /// Which call of that name within the step, from 1.
    pub occurrence: usize,
}

impl FromStr for Case {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> anyhow::Result<Self> {
        let form = "a case is SCENARIO:STEP:FAULT:SIDE:VERB:PATH#OCCURRENCE";
        let (name, occurrence) = name.rsplit_once('#').context(form)?;
        let [scenario, step, fault, side, verb, path] = name.splitn(6, ':').collect::<Vec<_>>()[..] else {
            return Err(anyhow!(form));
        };
        Ok(Self {
            scenario: scenario.to_owned(),
            step: step.parse().context(form)?,
            fault: fault.to_owned().try_into()?,
            call: CallName { side: side.parse().context(form)?, verb: verb.to_owned(), path: path.to_owned() },
            occurrence: occurrence.parse().context(form)?,
        })
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scenario, step, fault, call, occurrence } = self;
        write!(f, "{scenario}:{step}:{fault}:{call}#{occurrence}")
    }
}
