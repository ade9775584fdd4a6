//! The VM that a report names, its host's place in the reservation, and what Google remembers of reports on it.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use slicekeeper_api::FaultyHostReport;
use slicekeeper_wire::compute::Instance;
use slicekeeper_wire::{Collection, Operation, ResourceId, ResourceKind};
use uuid::Uuid;

use crate::allocation::placement::{Layout, Report, SubBlock};
use crate::kinds::one_shot::Target;
use crate::model::{Halt, Invalid};
use crate::ownership::digest;
use crate::reconcile::{Context, Input};

/// How far ahead `notAfter` may lie.
const LONGEST_WINDOW: SignedDuration = SignedDuration::from_hours(24);

pub struct Observed {
    pub(super) layout: Arc<Layout>,
    pub(super) id: ResourceId,
    /// The VM of that name, if it has the id that the spec gives.
    pub(super) vm: Option<Instance>,
    /// Another VM has the name.
    pub(super) has_namesake: bool,
    pub(super) operation: Option<Operation>,
}

pub(super) fn vm_id(input: &Input<FaultyHostReport>, target: &Target) -> ResourceId {
    Collection::of(ResourceKind::Instance, &target.project, target.reservation.scope()).id(&input.object.spec.instance)
}

/// The earliest time at which this report can be sent.
pub(super) fn earliest(input: &Input<FaultyHostReport>) -> Timestamp {
    input.object.spec.not_after.checked_sub(LONGEST_WINDOW).unwrap_or(Timestamp::MIN)
}

/// The same after a crash or a restore. Google's name for the type of the operation is not documented, and this is.
pub(super) fn request_id(input: &Input<FaultyHostReport>) -> Option<Uuid> {
    let spec = &input.object.spec;
    let bits = u128::from_str_radix(&digest(&(&spec.instance, &spec.instance_id, spec.not_after), 32), 16).ok()?;
    Some(uuid::Builder::from_random_bytes(bits.to_be_bytes()).into_uuid())
}

impl Observed {
    pub(super) fn read(input: &Input<FaultyHostReport>, target: &Target, ctx: &Context) -> Result<Self, Halt> {
        let number: u64 = input.object.spec.instance_id.parse().in_field("instanceId")?;
        let id = vm_id(input, target);
        let (vm, operations) = (ctx.get::<Instance>(&id), ctx.list::<Operation>(&Collection::operations_on(&id)));
        let (layout, vm) = (target.layout::<FaultyHostReport>(ctx)?, vm?);
        let reports = operations?.into_iter().filter(|it| {
            let is_own = it.client_operation_id.as_ref().is_some_and(|id| id.parse().ok() == request_id(input));
            let is_report = is_own || it.operation_type.to_ascii_lowercase().contains("reporthostasfaulty");
            // A failure from before this report's time was another's, and took no host away.
            let is_void = it.error.is_some() && it.started.is_some_and(|started| started < earliest(input));
            is_report && !is_void && it.target_id.is_none_or(|target| target.0 == number)
        });
        Ok(Self {
            operation: reports.max_by_key(|it| (it.error.is_none(), it.started)),
            has_namesake: vm.as_ref().is_some_and(|vm| vm.id.0 != number),
            vm: vm.filter(|vm| vm.id.0 == number),
            layout,
            id,
        })
    }

    /// `None` unless the VM runs on this reservation.
    pub(super) fn sub_block(&self) -> Option<&SubBlock> {
        self.layout.locate(self.vm.as_ref()?)
    }

    pub(super) fn is_in_flight(&self, input: &Input<FaultyHostReport>) -> bool {
        let is_unanswered = input.is_changing(&self.id) || input.operations.unknown.contains(&self.id);
        self.operation.as_ref().map_or(is_unanswered, |operation| !operation.done)
    }

    pub(super) fn report(&self) -> Report {
        Report {
            vm: self.id.clone(),
            group: self.vm.as_ref().and_then(Instance::group),
            part: self.sub_block().map(|it| it.part.clone()),
        }
    }
}
