//! What the three kinds that consume capacity do alike: read their shape, apply edits, and budget repairs.

mod flex_start;
mod repair;
mod scopes;
mod spec;
#[cfg(test)]
mod tests;
mod update;
mod value;
mod vms;

use slicekeeper_api::{Cause, MaintenanceWindow, ShapeStatus};
use slicekeeper_wire::compute::{MaintenanceStatus, UpcomingMaintenance};

pub(crate) use flex_start::{SHORTEST_RUN, time_left};
pub(crate) use repair::{Repairs, Verdict};
pub(crate) use scopes::scope_url;
pub(crate) use spec::{check_capacity, no_effect, resolve, unused_fields};
pub(crate) use update::{Differences, Rollout};
pub(crate) use value::read_value;
pub(crate) use vms::VmCounts;

use crate::catalog::{Shape, ShapeError};
use crate::reconcile::{Blocker, Halt};

pub(crate) fn maintenance_window(upcoming: &UpcomingMaintenance) -> MaintenanceWindow {
    let state = &upcoming.maintenance_status;
    MaintenanceWindow {
        state: (*state != MaintenanceStatus::Unspecified).then(|| state.to_string()),
        start_time: upcoming.window_start_time,
        end_time: upcoming.window_end_time,
        can_reschedule: Some(upcoming.can_reschedule),
    }
}

impl From<ShapeError> for Blocker {
    fn from(error: ShapeError) -> Self {
        let cause = if error.is_topology() { Cause::InvalidTopology } else { Cause::InvalidSpec };
        Self::new(cause, error.to_string()).remedy(format!("correct {}", error.field()))
    }
}

impl From<ShapeError> for Halt {
    fn from(error: ShapeError) -> Self {
        Self::Blocked(error.into())
    }
}

impl From<&Shape> for ShapeStatus {
    fn from(shape: &Shape) -> Self {
        Self {
            machine_type: shape.machine_type().to_owned(),
            topology: shape.topology().map(|topology| topology.to_string()),
            chips: shape.chips(),
            hosts: shape.hosts(),
        }
    }
}
