//! Google's advice on whether, where and when a calendar request would fit.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::WorkloadType;
use crate::json::{messages, open_enums};
use crate::{Int64, Seconds, Zone};

/// The name of the one question in a request, under which its answer comes back.
pub(crate) const ADVICE_KEY: &str = "spec";

/// The question.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CalendarQuery {
    pub hardware: CalendarHardware,
    /// The zone to allow. With none, Google chooses within the region.
    pub zone: Option<Zone>,
    pub earliest_start: Timestamp,
    pub latest_start: Timestamp,
    pub duration: Seconds,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CalendarHardware {
    Chips { vm_family: String, count: u32, workload_type: WorkloadType },
    Vms { machine_type: String, count: u32 },
}

impl CalendarQuery {
    pub(crate) fn body(&self) -> Value {
        let target_resources = match self.hardware.clone() {
            CalendarHardware::Chips { vm_family, count, workload_type } => json!({
                "aggregateResources": AggregateResources { vm_family, accelerator_count: count.into(), workload_type },
            }),
            CalendarHardware::Vms { machine_type, count } => json!({
                "specificSkuResources": { "machineType": machine_type, "instanceCount": Int64::from(count) },
            }),
        };
        let mut spec = json!({
            "deploymentType": "DENSE",
            "targetResources": target_resources,
            "timeRangeSpec": {
                "startTimeNotEarlierThan": self.earliest_start,
                "startTimeNotLaterThan": self.latest_start,
                "minDuration": self.duration,
                "maxDuration": self.duration,
            },
        });
        if let Some(zone) = &self.zone {
            spec["locationPolicy"] = json!({ "locations": { format!("zones/{zone}"): { "preference": "ALLOW" } } });
        }
        json!({ "futureResourcesSpecs": { ADVICE_KEY: spec } })
    }
}

messages! {
    pub struct AggregateResources {
        pub vm_family: String,
        pub accelerator_count: Int64,
        pub workload_type: WorkloadType,
    }

    /// The answer.
    pub struct CalendarAdvice {
        pub recommendations: Vec<Recommendations>,
    }

    pub struct Recommendations {
        pub recommendations_per_spec: BTreeMap<String, Recommendation>,
    }

    pub struct Recommendation {
        /// `zones/NAME`, or empty where nothing fits.
        pub location: String,
        pub start_time: Option<Timestamp>,
        pub end_time: Option<Timestamp>,
        /// What holds for the other zones, by `zones/NAME`.
        pub other_locations: BTreeMap<String, OtherLocation>,
    }

    pub struct OtherLocation {
        pub status: LocationStatus,
        pub details: String,
    }
}

open_enums! {
    pub enum LocationStatus { Recommended, NoCapacity, NotSupported, ConditionsNotMet }
}

impl CalendarAdvice {
    pub fn recommendation(&self) -> Option<&Recommendation> {
        self.recommendations.iter().find_map(|answer| answer.recommendations_per_spec.get(ADVICE_KEY))
    }
}
