//! What to say of a Job or JobSet that has no pending pod.

use k8s_openapi::api::core::v1::Event;
use serde_json::Value;
use slicekeeper_api::Cause;

use super::Answer;
use crate::cluster::Remark;
use crate::model::Blocker;

impl Answer {
    /// `workload` is the object's JSON, and `events` are those about it.
    pub fn of_idle_workload(workload: &Value, events: &[Event]) -> Self {
        let (spec, status) = (&workload["spec"], &workload["status"]);
        let conditions = status["conditions"].as_array().into_iter().flatten().filter(|it| it["status"] == "True");
        let end = conditions
            .filter_map(|it| it["type"].as_str())
            .find(|it| matches!(*it, "Complete" | "Completed" | "Failed"));
        let refusal = events.iter().map(Remark::of).filter(|it| it.reason == "FailedCreate").max_by_key(|it| it.at);
        match (end, refusal) {
            (Some(end), _) => Self::settled(format!("it has ended: {end}")),
            _ if spec["suspend"] == true => Blocker::new(Cause::Queued, "it is suspended, so it has no pods")
                .remedy("wait for its queue, such as Kueue, to admit it, or set spec.suspend: false")
                .into(),
            (_, Some(refusal)) if status["active"].as_u64().unwrap_or(0) == 0 => {
                Blocker::new(Cause::Unknown, "Kubernetes refuses to create its pods")
                    .remedy("correct what the evidence names")
                    .evidence("the Job controller", refusal.reason, &refusal.message)
                    .into()
            }
            _ => Self::settled("none of its pods is pending"),
        }
    }
}
