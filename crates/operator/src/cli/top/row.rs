//! What `top` shows of one reservation, which is also its JSON.

use jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;
use slicekeeper_api::{
    BlockStatus, CapacityReservationStatus, Cause, ConditionType, Holder, MaintenanceWindow, Pending, Usage, Waiter,
};

use super::Object;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Row {
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) reservation_name: Option<String>,
    pub(super) zone: Option<String>,
    pub(super) accelerator: Option<String>,
    pub(super) active: bool,
    pub(super) pending: Option<Pending>,
    pub(super) usage: Option<Usage>,
    pub(super) holders: Vec<Holder>,
    pub(super) queue: Vec<Waiter>,
    pub(super) start_time: Option<Timestamp>,
    pub(super) end_time: Option<Timestamp>,
    /// Of an active reservation that has an end.
    pub(super) minutes_left: Option<i64>,
    /// The chips (or GPUs) that are unused now, times the hours for which all of them have been.
    pub(super) idle_chip_hours: u64,
    pub(super) largest_free_slice: Option<u32>,
    pub(super) upcoming_maintenance: Option<MaintenanceWindow>,
    pub(super) blocks: Vec<BlockStatus>,
}

impl Row {
    pub(super) fn new(object: &Object, now: Timestamp) -> Self {
        let row =
            Self { namespace: object.namespace().unwrap_or_default(), name: object.name_any(), ..Self::default() };
        let Ok(object) = &object.0 else {
            let message = "this release cannot read the object".to_owned();
            return Self { pending: Some(Pending { cause: Cause::InvalidSpec, message, ..Pending::default() }), ..row };
        };
        let status = object.status.clone().unwrap_or_default();
        let active = status.summary.is_true(ConditionType::Active);
        let idle = idle_chip_hours(&status, now);
        Self {
            reservation_name: status.reservation_name,
            zone: status.zone.or_else(|| Some(object.spec.zone.clone())),
            accelerator: status.accelerator,
            active,
            pending: status.summary.pending,
            usage: status.usage,
            holders: status.holders,
            queue: status.queue,
            start_time: status.start_time,
            end_time: status.end_time,
            minutes_left: status.end_time.filter(|_| active).map(|end| end.duration_since(now).as_mins().max(0)),
            idle_chip_hours: idle.unwrap_or(0),
            largest_free_slice: status.largest_free_slice,
            upcoming_maintenance: status.upcoming_maintenance,
            blocks: status.blocks,
            ..row
        }
    }
}

fn idle_chip_hours(status: &CapacityReservationStatus, now: Timestamp) -> Option<u64> {
    let minutes = u64::try_from(now.duration_since(status.usage.as_ref()?.idle_since?).as_mins()).ok()?;
    Some(u64::from(status.idle_chips()?).saturating_mul(minutes) / 60)
}
