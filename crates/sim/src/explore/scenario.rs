//! A scenario is a list of steps. Any step can be left out: one that has nothing to act on does nothing.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use slicekeeper_api::Kind;

pub(super) const PROJECT: &str = "projects/demo-project";
pub(super) const ZONE: &str = "us-east5-b";
/// Every machine type in these worlds has as many.
pub(super) const CHIPS_PER_VM: u32 = 4;
/// The last is the admins'.
pub(super) const NAMESPACES: [&str; 4] = ["a", "b", "c", ADMINS];
pub(super) const ADMINS: &str = "capacity";
/// The highest priority that a policy grants.
pub(super) const TOP_PRIORITY: i64 = 100;
/// The committed chip-hours that a policy grants.
pub(super) const CHIP_HOURS: u32 = 1_000;
/// The name of the All Capacity reservation, where a world has one.
pub(super) const ALL_CAPACITY: &str = "all";
/// A wait is played second by second.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(24);
/// kube's timers reach about two years ahead.
const LONGEST_SKIPS: SignedDuration = SignedDuration::from_hours(365 * 24);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Step {
    /// Google has a v6e reservation, and the admins track it.
    Reserve {
        name: String,
        chips: u32,
    },
    /// The same for 128 TPU7x chips in All Capacity mode.
    ReserveAllCapacity,
    /// A namespace gets a policy that grants all but on-demand capacity, or another limit in it.
    Policy {
        namespace: String,
        chips: Option<u32>,
    },
    /// Someone else has resources that resemble the object's.
    LookAlike(Id),
    /// The zone is filled in, and a time such as `+24h` counts from now.
    Create {
        object: Id,
        spec: Value,
        /// A record annotation that the tenant has forged.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        record: Option<Value>,
    },
    /// A merge patch of the spec.
    Edit {
        object: Id,
        spec: Value,
    },
    Delete(Id),
    /// A tenant removes the finalizer and deletes the object.
    ForceDelete(Id),
    /// An admin names in `limits.released` all that the object has left running.
    Release(Id),
    /// The groups, pools and nodes that the object has left running are deleted by hand.
    DeleteLeftovers(Id),
    /// `rebuild-at` gets a new value.
    Rebuild(Id),
    /// A tenant forges a record annotation, or merges something into one.
    EditRecord {
        object: Id,
        record: Value,
    },
    /// Pods for one slice or node of a pool, also of one that was left running.
    StartJob(Id),
    EndJobs(Id),
    /// Someone else's VM takes chips, if there are any.
    OutsiderComes {
        name: String,
        reservation: String,
    },
    OutsiderLeaves(String),
    Break {
        object: Id,
        replica: u32,
        by: Damage,
    },
    /// Google announces maintenance of the All Capacity reservation, and this object asks for it.
    Maintain(Id),
    /// This object reports a host of the All Capacity reservation.
    ReportHost(Id),
    /// The operator is killed, and is back after so long.
    Restart(SignedDuration),
    RestartApiServer,
    /// What the network does from now on.
    Network(Weather),
    Wait(SignedDuration),
    /// All clocks jump ahead together.
    Skip(SignedDuration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Damage {
    Preemption,
    HostFault,
    /// One VM of a group, or the whole of a TPU node.
    LostVm,
    /// The group, pool or node is deleted by hand.
    Deletion,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Weather {
    #[default]
    Sound,
    /// Google takes 700 ms to answer.
    Slow,
    /// Faults strike calls at random.
    Faulty,
    /// Google answers 503.
    Outage,
}

/// An object, written `KIND/NAMESPACE/NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Id {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl Id {
    pub(super) fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub(super) fn manifest(&self, spec: Value) -> Value {
        json!({"kind": self.kind, "metadata": {"namespace": self.namespace, "name": self.name}, "spec": spec})
    }

    pub(super) fn is_consumer(&self) -> bool {
        matches!(self.kind, Kind::TpuSlice | Kind::ReservedNodePool | Kind::TpuNode)
    }
}

impl FromStr for Id {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let [kind, namespace, name] = text.split('/').collect::<Vec<_>>()[..] else {
            return Err(format!("write {text:?} as KIND/NAMESPACE/NAME"));
        };
        Ok(Self::new(kind.parse().map_err(|_| format!("there is no kind {kind:?}"))?, namespace, name))
    }
}

impl TryFrom<String> for Id {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Id> for String {
    fn from(id: Id) -> Self {
        id.to_string()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.kind, self.namespace, self.name)
    }
}

/// An entry of `scenarios.yaml`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub name: String,
    #[serde(default)]
    pub seed: u64,
    pub steps: Vec<Step>,
}

impl Scenario {
    /// The findings that are kept.
    pub fn named() -> Result<Vec<Self>> {
        Self::parse(include_str!("scenarios.yaml"))
    }

    pub fn parse(yaml: &str) -> Result<Vec<Self>> {
        let scenarios: Option<Vec<Self>> = serde_path_to_error::deserialize(serde_saphyr::from_str::<Value>(yaml)?)?;
        let scenarios = scenarios.filter(|all| !all.is_empty()).context("it holds no scenario")?;
        scenarios.iter().try_for_each(|it| it.check_times().with_context(|| format!("in {:?}", it.name)))?;
        Ok(scenarios)
    }

    fn check_times(&self) -> Result<()> {
        let mut skipped = SignedDuration::ZERO;
        for step in &self.steps {
            let (Step::Wait(time) | Step::Restart(time) | Step::Skip(time)) = *step else { continue };
            ensure!(!time.is_negative(), "{time:#} is negative");
            if matches!(step, Step::Skip(_)) {
                skipped = skipped.saturating_add(time);
                ensure!(skipped <= LONGEST_SKIPS, "the skips come to more than {LONGEST_SKIPS:#}");
            } else {
                ensure!(time <= LONGEST_WAIT, "{time:#} is longer than {LONGEST_WAIT:#}: use skip");
            }
        }
        Ok(())
    }
}

/// As an entry of `scenarios.yaml`.
impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "- name: {}\n  seed: {}\n  steps:", json!(self.name), self.seed)?;
        self.steps.iter().try_for_each(|step| writeln!(f, "  - {}", json!(step)))
    }
}
