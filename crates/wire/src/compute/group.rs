//! Managed instance groups, and the places where they say why VMs are missing.

use jiff::Timestamp;

use super::InstanceStatus;
use crate::json::{messages, open_enums};
use crate::{ApiError, ErrorEntry, ErrorList, Int64, last_segment};

messages! {
    pub struct InstanceGroupManager {
        pub name: String,
        pub description: String,
        pub base_instance_name: String,
        pub instance_template: String,
        /// An insert has to state it, even as 0.
        pub target_size: Option<u32>,
        pub target_size_policy: TargetSizePolicy,
        pub instance_lifecycle_policy: InstanceLifecyclePolicy,
        pub resource_policies: GroupResourcePolicies,
        pub distribution_policy: DistributionPolicy,
        pub update_policy: UpdatePolicy,
        pub status: GroupStatus,
        pub current_actions: CurrentActions,
        pub id: Int64,
        pub self_link: String,
        pub creation_timestamp: Option<Timestamp>,
    }

    pub struct TargetSizePolicy {
        pub mode: TargetSizeMode,
    }

    pub struct InstanceLifecyclePolicy {
        pub default_action_on_failure: ActionOnFailure,
    }

    pub struct GroupResourcePolicies {
        pub workload_policy: String,
    }

    pub struct DistributionPolicy {
        pub target_shape: TargetShape,
        pub zones: Vec<DistributionZone>,
    }

    pub struct DistributionZone {
        /// A link, such as `zones/us-east5-b`.
        pub zone: String,
    }

    pub struct UpdatePolicy {
        pub instance_redistribution_type: RedistributionType,
    }

    pub struct GroupStatus {
        pub is_stable: bool,
        pub autoscaler: String,
        pub bulk_instance_operation: Option<BulkInstanceOperation>,
        /// The health of the slice. Its VMs can all be running while it has failed.
        pub applied_accelerator_topologies: Vec<AppliedTopology>,
        pub current_instance_statuses: Option<InstanceStatusCounts>,
    }

    pub struct BulkInstanceOperation {
        pub in_progress: bool,
        pub last_progress_check: ErrorReport,
    }

    /// Errors with a time. Google's pages show `errors`, and its API description `error.errors`.
    pub struct ErrorReport {
        pub timestamp: Option<Timestamp>,
        pub error: ErrorList,
        pub errors: Vec<ErrorEntry>,
    }

    pub struct AppliedTopology {
        pub accelerator_topology: String,
        pub state: TopologyState,
        pub state_details: ErrorReport,
    }

    pub struct InstanceStatusCounts {
        pub non_existent: u32,
        pub pending: u32,
        pub provisioning: u32,
        pub staging: u32,
        pub running: u32,
        pub repairing: u32,
        pub pending_stop: u32,
        pub stopping: u32,
        pub stopped: u32,
        pub suspending: u32,
        pub suspended: u32,
        pub terminated: u32,
        pub deprovisioning: u32,
    }

    pub struct CurrentActions {
        pub none: u32,
        pub creating: u32,
        pub creating_without_retries: u32,
        pub verifying: u32,
        pub recreating: u32,
        pub refreshing: u32,
        pub restarting: u32,
        pub starting: u32,
        pub stopping: u32,
        pub resuming: u32,
        pub suspending: u32,
        pub deleting: u32,
        pub abandoning: u32,
    }

    pub struct ManagedInstance {
        pub name: String,
        /// The link of the VM, which may not exist yet.
        pub instance: String,
        pub id: Int64,
        pub current_action: InstanceAction,
        pub instance_status: InstanceStatus,
        pub last_attempt: LastAttempt,
        pub scheduling: ManagedInstanceScheduling,
    }

    pub struct LastAttempt {
        pub errors: ErrorList,
    }

    pub struct ManagedInstanceScheduling {
        pub termination_timestamp: Option<Timestamp>,
    }

    /// One entry of a group's error log.
    pub struct GroupError {
        /// Not Google's: made from the time, the VM and the code, to tell entries apart.
        #[serde(skip)]
        pub name: String,
        pub timestamp: Option<Timestamp>,
        pub error: ErrorEntry,
        pub instance_action_details: InstanceActionDetails,
    }

    pub struct InstanceActionDetails {
        pub action: InstanceAction,
        pub instance: String,
    }

    /// How GKE asks for the VMs of a multi-host or queued pool.
    pub struct ResizeRequest {
        pub name: String,
        pub resize_by: u32,
        pub state: ResizeRequestState,
        pub status: ResizeRequestStatus,
        pub self_link: String,
        pub creation_timestamp: Option<Timestamp>,
    }

    pub struct ResizeRequestStatus {
        pub error: ErrorList,
        pub last_attempt: ErrorReport,
    }
}

open_enums! {
    pub enum TargetSizeMode { Bulk, Individual }
    pub enum ActionOnFailure { DoNothing, Repair }
    pub enum TargetShape { Any, AnySingleZone, Balanced, Even }
    pub enum RedistributionType { None, Proactive }
    pub enum TopologyState { Activating, Active, ActiveDegraded, Deactivating, Failed, Incomplete, Reactivating }
    pub enum InstanceAction {
        None, Creating, CreatingWithoutRetries, Verifying, Recreating, Deleting, Abandoning,
        Refreshing, Restarting, Starting, Stopping, Resuming, Suspending,
    }
    pub enum ResizeRequestState { Creating, Accepted, Succeeded, Failed, Cancelled }
}

impl InstanceGroupManager {
    pub fn size(&self) -> u32 {
        self.target_size.unwrap_or(0)
    }
}

impl ErrorReport {
    /// The errors, from whichever of the two shapes holds them.
    pub fn api_error(&self) -> Option<ApiError> {
        ApiError::several(self.error.errors.iter().chain(&self.errors).map(ErrorEntry::api_error))
    }
}

impl GroupError {
    pub(crate) fn derive_name(&mut self) {
        let time = self.timestamp.unwrap_or_default().as_millisecond();
        self.name = format!("{time}-{}-{}", last_segment(&self.instance_action_details.instance), self.error.code);
    }
}

impl ResizeRequest {
    /// Why the request failed or, while it waits, why its last attempt did.
    pub fn api_error(&self) -> Option<ApiError> {
        self.status.error.api_error().or_else(|| self.status.last_attempt.api_error())
    }
}
