//! The blocks and sub-blocks of a dense reservation, with their health and maintenance.

use jiff::Timestamp;

use super::{ResourceState, SchedulingType};
use crate::json::{messages, open_enums};

messages! {
    pub struct ReservationBlock {
        pub name: String,
        /// Hosts, not chips.
        pub count: u32,
        pub in_use_count: u32,
        pub in_use_host_count: Option<u32>,
        pub reservation_sub_block_count: u32,
        pub reservation_sub_block_in_use_count: u32,
        pub health_info: BlockHealth,
        pub physical_topology: PhysicalTopology,
        pub reservation_maintenance: GroupMaintenance,
        pub status: ResourceState,
        pub self_link: String,
    }

    pub struct BlockHealth {
        pub health_status: HealthStatus,
        pub healthy_sub_block_count: u32,
        pub degraded_sub_block_count: u32,
    }

    pub struct ReservationSubBlock {
        pub name: String,
        /// Hosts, not chips.
        pub count: u32,
        pub in_use_count: u32,
        pub in_use_host_count: Option<u32>,
        pub health_info: SubBlockHealth,
        pub physical_topology: PhysicalTopology,
        pub reservation_sub_block_maintenance: GroupMaintenance,
        pub accelerator_topologies_info: TopologiesInfo,
        pub status: ResourceState,
        pub self_link: String,
    }

    pub struct SubBlockHealth {
        pub health_status: HealthStatus,
        pub healthy_host_count: u32,
        pub degraded_host_count: u32,
        pub healthy_infra_count: u32,
        pub degraded_infra_count: u32,
    }

    pub struct PhysicalTopology {
        pub cluster: String,
        pub block: String,
        pub sub_block: String,
    }

    pub struct TopologiesInfo {
        pub accelerator_topology_infos: Vec<TopologyInfo>,
    }

    pub struct TopologyInfo {
        pub accelerator_topology: String,
        pub info_per_topology_states: Vec<TopologyCount>,
    }

    pub struct TopologyCount {
        pub state: TopologyAvailability,
        pub count: u32,
    }

    pub struct GroupMaintenance {
        pub maintenance_pending_count: u32,
        pub maintenance_ongoing_count: u32,
        pub instance_maintenance_pending_count: u32,
        pub instance_maintenance_ongoing_count: u32,
        pub subblock_infra_maintenance_pending_count: u32,
        pub subblock_infra_maintenance_ongoing_count: u32,
        pub scheduling_type: SchedulingType,
        pub upcoming_group_maintenance: Option<UpcomingMaintenance>,
    }

    /// Maintenance of a group of hosts, a VM or a Cloud TPU node.
    pub struct UpcomingMaintenance {
        pub r#type: MaintenanceType,
        pub maintenance_status: MaintenanceStatus,
        pub can_reschedule: bool,
        pub window_start_time: Option<Timestamp>,
        pub window_end_time: Option<Timestamp>,
        pub latest_window_start_time: Option<Timestamp>,
        pub maintenance_reasons: Vec<String>,
    }
}

open_enums! {
    pub enum HealthStatus { Healthy, Degraded }
    pub enum TopologyAvailability { Available, Running, Degraded, Unhealthy }
    pub enum MaintenanceType { Scheduled, Unscheduled, Multiple }
    pub enum MaintenanceStatus { Pending, Ongoing }
    pub enum MaintenanceScope { All, RunningVms, UnusedCapacity }
}
