//! A case of the sweep: one mishap, at one call, in one step of a scenario. Its name says all of that.

use std::fmt;

/// A call of the operator, told apart from others by what it asks and not by its place, since polls vary.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CallName {
    /// `google` or `kube`.
    pub(super) side: String,
    /// `GET`, `LIST` or `WATCH`, or the method of a write.
    pub(super) verb: String,
    pub(super) path: String,
}

impl CallName {
    pub(super) fn of(side: &str, method: &str, path: &str, query: &str) -> Self {
        let last = path.rsplit('/').next().unwrap_or_default();
        let is_paged = ["maxResults=", "pageSize=", "limit="].iter().any(|size| query.contains(size));
        let verb = match (method, last) {
            _ if query.contains("watch=true") => "WATCH",
            ("GET", "nodePools" | "operations") | (_, "listManagedInstances") => "LIST",
            ("GET", _) if is_paged => "LIST",
            (_, "wait" | "calendarMode") => "GET",
            _ => method,
        };
        let start = ["demo-project/", "/default/", "/v1alpha1/", "/v1/"].iter().find_map(|it| path.split_once(it));
        Self { side: side.to_owned(), verb: verb.to_owned(), path: steady(start.map_or(path, |(_, rest)| rest)) }
    }

    /// Whichever call to Google comes first.
    pub(super) fn any_to_google() -> Self {
        Self { side: "google".to_owned(), verb: "ANY".to_owned(), path: "*".to_owned() }
    }

    pub(super) fn is_to_google(&self) -> bool {
        self.side == "google"
    }

    pub(super) fn is_write(&self) -> bool {
        ["POST", "PUT", "PATCH", "DELETE"].contains(&self.verb.as_str())
    }
}

/// A path with a star for each name that Google makes up, which differs from run to run.
pub(super) fn steady(path: &str) -> String {
    let mut parent = "";
    let segments = path.split('/').map(|segment| {
        let is_made_up = matches!(std::mem::replace(&mut parent, segment), "operations" | "instances");
        if is_made_up || segment.starts_with("gke-") { "*" } else { segment }
    });
    segments.collect::<Vec<_>>().join("/")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
pub(super) enum Mishap {
    /// The operator is killed, and the call never arrives.
    DieBefore,
    /// The call is carried out, and the operator is killed before it hears of that.
    DieAfter,
    LoseReply,
    TooManyRequests,
    /// Compute Engine's 403.
    RateLimit,
    Unavailable,
    /// The call is carried out, and answered with 503 all the same.
    UnavailableAfter,
    /// The call arrives only after the operator has given up on it.
    Hang,
    /// The call never arrives, and its connection stays open.
    Silence,
    Garble,
    FailOperation,
    ForgetOperation,
    StaleList,
    PartialList,
    /// The operator's watches lag from here on for a while.
    StaleView,
    /// The object is deleted, has to leave nothing behind, and is then applied again.
    Delete,
    /// The object is removed by force and at once applied again, under the running operator.
    Recreate,
    /// The operator is killed after the call, and status and record are wiped.
    Restore,
    /// The edit is taken back, and made again once the operator has seen that.
    Waver,
    /// Google answers 503 to everything for ten minutes on its clock.
    Outage,
    ApiServerRestart,
    /// For the rest of the step, replies have unknown fields, and unknown values in enums that decide nothing.
    UnknownFields,
    /// For some calls, every state in a reply is one that nobody knows.
    UnknownStates,
}

impl Mishap {
    /// Those that the sweep tries at a call. The slow ones have a test each instead.
    pub(super) fn at(call: &CallName) -> Vec<Self> {
        use Mishap::*;
        let (google, write) = (call.is_to_google(), call.is_write());
        let groups: [(bool, &[Self]); 6] = [
            (true, &[DieBefore, DieAfter, LoseReply, TooManyRequests, Unavailable, Hang, Garble]),
            (true, &[StaleView, Delete, Recreate, Restore, Waver]),
            (write, &[UnavailableAfter]),
            (google, &[RateLimit, UnknownStates]),
            (google && write, &[FailOperation, ForgetOperation, Outage]),
            (google && call.verb == "LIST", &[StaleList, PartialList]),
        ];
        groups.into_iter().filter(|(applies, _)| *applies).flat_map(|(_, mishaps)| mishaps).copied().collect()
    }

    /// Whether the user changes their mind, which may cost hardware that a clean run keeps.
    pub(super) fn changes_the_wish(self) -> bool {
        matches!(self, Self::Delete | Self::Waver)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Case {
    pub(super) scenario: String,
    pub(super) step: usize,
    pub(super) mishap: Mishap,
    pub(super) call: CallName,
    /// Which call of that name within the step, from 1.
    pub(super) occurrence: usize,
}

impl Case {
    pub(super) fn parse(name: &str) -> Option<Self> {
        let (name, occurrence) = name.rsplit_once('#')?;
        let [scenario, step, mishap, side, verb, path] = name.splitn(6, ':').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self {
            scenario: scenario.to_owned(),
            step: step.parse().ok()?,
            mishap: serde_json::from_value(mishap.into()).ok()?,
            call: CallName { side: side.to_owned(), verb: verb.to_owned(), path: path.to_owned() },
            occurrence: occurrence.parse().ok()?,
        })
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scenario, step, mishap, call: CallName { side, verb, path }, occurrence } = self;
        write!(f, "{scenario}:{step}:{mishap:?}:{side}:{verb}:{path}#{occurrence}")
    }
}
