# Short scenarios that `explore` keeps; scenario.rs describes the steps. After its last step each comes to rest,
# and then all of its objects are deleted. A name says what must happen, or else the fault that it guards against.

- name: pool-takes-repair-chips
  steps:
  - reserve: {name: r, chips: 16}
  - create: {object: TpuSlice/a/s, spec: {accelerator: tpu-v6e-16, capacity: {reservation: r}, priority: 100}}
  - create: {object: ReservedNodePool/a/p, spec: {accelerator: tpu-v6e-4, capacity: {reservation: r}, maxNodes: 1}}
  - wait: 1m
  - startJob: ReservedNodePool/a/p
  - wait: 57s
  - break: {object: TpuSlice/a/s, replica: 0, by: lostVm}

# Four come one after another and go together, so that one of them is between its first reads and its finalizer.
- name: no-claim-outlives-its-object
  steps:
  - reserve: {name: r, chips: 16}
  - wait: 10s
  - create: {object: TpuNode/a/other, spec: {accelerator: v6e-16, capacity: {spot: {}}}}
  - wait: 1s
  - network: slow
  - create: {object: TpuNode/a/n0, spec: &brief {accelerator: v6e-4, capacity: {reservation: r}}}
  - wait: 500ms
  - create: {object: TpuNode/a/n1, spec: *brief}
  - wait: 500ms
  - create: {object: TpuNode/a/n2, spec: *brief}
  - wait: 500ms
  - create: {object: TpuNode/a/n3, spec: *brief}
  - wait: 500ms
  - delete: TpuNode/a/n0
  - delete: TpuNode/a/n1
  - delete: TpuNode/a/n2
  - delete: TpuNode/a/n3
  - wait: 10s

- name: failing-claim-keeps-chips
  steps:
  - reserve: {name: r, chips: 16}
  - create: {object: TpuNode/a/n, spec: {accelerator: v6e-16, capacity: {reservation: r}, network: typo}}
  - wait: 10s
  - create: {object: TpuSlice/b/s, spec: {accelerator: tpu-v6e-16, capacity: {reservation: r}}}

- name: old-object-blocks-backfill
  steps:
  - reserve: {name: r, chips: 16}
  - create: {object: TpuSlice/a/old, spec: {accelerator: tpu-v6e-16, capacity: {reservation: r}, replicas: 0}}
  - create: {object: TpuSlice/a/first, spec: &small {accelerator: tpu-v6e-4, capacity: {reservation: r}}}
  - skip: 1h
  - edit: {object: TpuSlice/a/old, spec: {replicas: 1}}
  - wait: 10s
  - create: {object: TpuSlice/a/second, spec: *small}

- name: denied-object-uses-limit
  steps:
  - &limit {policy: {namespace: a, chips: 16}}
  - create: {object: TpuSlice/a/denied, spec: {accelerator: tpu-v6e-16, capacity: {onDemand: {}}}}
  - wait: 10s
  - create: {object: TpuSlice/a/s, spec: &spot {accelerator: tpu-v6e-16, capacity: {spot: {}}}}

- name: edited-shape-escapes-limit
  steps:
  - *limit
  - create: {object: TpuSlice/a/s, spec: *spot}
  - wait: 1m
  - edit: {object: TpuSlice/a/s, spec: {accelerator: tpu-v6e-4, replicas: 4}}

- name: retained-hardware-escapes-limit
  steps:
  - *limit
  - create: {object: TpuSlice/a/kept, spec: {accelerator: tpu-v6e-16, capacity: {spot: {}}, deletionPolicy: Retain}}
  - wait: 1m
  - delete: TpuSlice/a/kept
  - create: {object: TpuSlice/a/s, spec: *spot}

- name: retained-commitment-escapes-limit
  steps:
  - *limit
  - create:
      object: CapacityReservation/a/c
      spec: {resourceName: c, calendar: {accelerator: tpu-v6e-16, startTime: +12h, endTime: +60h, approvedChipHours: 768}}
  - wait: 1m
  - delete: CapacityReservation/a/c
  - create:
      object: CapacityReservation/a/d
      spec: {resourceName: d, calendar: {accelerator: tpu-v6e-16, startTime: +13h, endTime: +61h, approvedChipHours: 768}}

- name: repair-escapes-limit
  steps:
  - *limit
  - &older
    create: {object: TpuSlice/a/older, spec: {accelerator: tpu-v6e-16, capacity: {spot: {}}, replicas: 0}}
  - wait: 10s
  - create: {object: TpuNode/a/n, spec: {accelerator: v6e-16, capacity: {spot: {}}}}
  - wait: 1m
  - edit: {object: TpuSlice/a/older, spec: {replicas: 1}}
  - wait: 10s
  - break: {object: TpuNode/a/n, replica: 0, by: preemption}

- name: edited-record-escapes-limit
  steps:
  - *limit
  - *older
  - wait: 10s
  - create: {object: TpuNode/a/n, spec: {accelerator: v6e-16, capacity: {spot: {}}, repair: {policy: None}}}
  - wait: 1m
  - break: {object: TpuNode/a/n, replica: 0, by: preemption}
  - wait: 30s
  - edit: {object: TpuSlice/a/older, spec: {replicas: 1}}
  - wait: 1m
  - editRecord: {object: TpuNode/a/n, record: {memory: {condemned: true, repairing: true}}}

- name: immediate-reservation-escapes-limit
  steps:
  - *limit
  - create: {object: CapacityReservation/a/c, spec: {immediate: {accelerator: gpu-h100x8, vmCount: 1000}}}

- name: outsider-hides-lost-chips
  steps:
  - reserve: {name: r, chips: 20}
  - &trainer {create: {object: TpuSlice/a/s, spec: {accelerator: tpu-v6e-16, capacity: {reservation: r}}}}
  - outsiderComes: {name: one, reservation: r}
  - wait: 1m
  - &loss {break: {object: TpuSlice/a/s, replica: 0, by: lostVm}}
  - &next {create: {object: TpuNode/b/n, spec: {accelerator: v6e-4, capacity: {reservation: r}}}}

# Google's count drops before the slice has seen its fault, and the VMs of outsiders make up the difference.
- name: a-waiter-leaves-the-chips-of-an-unnoticed-loss
  steps:
  - reserve: {name: r, chips: 24}
  - *trainer
  - outsiderComes: {name: one, reservation: r}
  - outsiderComes: {name: two, reservation: r}
  - wait: 30s
  - *next
  - wait: 30s
  - *loss

# A status that dated a repair which is held back would change on every reconcile.
- name: a-suspended-repair-is-not-counted
  steps:
  - create: {object: TpuNode/a/n, spec: {accelerator: v6e-16, capacity: {spot: {}}}}
  - wait: 30s
  - edit: {object: TpuNode/a/n, spec: {suspend: true}}
  - break: {object: TpuNode/a/n, replica: 0, by: preemption}

- name: pool-takes-gathering-chips
  steps:
  - &sixteen {reserve: {name: r, chips: 16}}
  - create: {object: TpuSlice/a/first, spec: *small}
  - create: {object: TpuSlice/a/rest, spec: {accelerator: tpu-v6e-4, capacity: {reservation: r}, replicas: 3}}
  - &pool {create: {object: ReservedNodePool/a/p, spec: {accelerator: tpu-v6e-4, capacity: {reservation: r}, maxNodes: 1}}}
  - wait: 20s
  - &urgent {create: {object: TpuSlice/b/head, spec: {accelerator: tpu-v6e-16, capacity: {reservation: r}, priority: 100}}}
  - startJob: ReservedNodePool/a/p
  - wait: 1m
  - delete: TpuSlice/a/first

- name: a-cap-is-lifted-when-the-waiter-goes
  steps:
  - *sixteen
  - create: {object: TpuSlice/a/first, spec: *small}
  - *pool
  - create: {object: ReservedNodePool/a/kept, spec: {accelerator: tpu-v6e-4, capacity: {reservation: r}, maxNodes: 1, deletionPolicy: Retain}}
  - wait: 20s
  - *urgent
  - wait: 50s
  - startJob: ReservedNodePool/a/p
  - delete: ReservedNodePool/a/kept
  - wait: 20s
  - delete: TpuSlice/b/head

- name: rebuild-at-keeps-the-chips
  steps:
  - *sixteen
  - *trainer
  - *pool
  - wait: 20s
  - create: {object: TpuSlice/b/waiter, spec: &large {accelerator: tpu-v6e-16, capacity: {reservation: r}}}
  - startJob: ReservedNodePool/a/p
  - edit: {object: TpuSlice/a/s, spec: {vm: {startupScript: echo again}}}
  - wait: 57s
  - rebuild: TpuSlice/a/s

- name: nodes-and-pools-are-rebuilt-at-the-limit
  steps:
  - *sixteen
  - policy: {namespace: a, chips: 16}
  - policy: {namespace: b}
  - create: {object: TpuNode/a/n, spec: {accelerator: v6e-4, capacity: {reservation: r}, replicas: 2}}
  - create: {object: ReservedNodePool/a/p, spec: {accelerator: tpu-v6e-4, capacity: {reservation: r}, minNodes: 2, maxNodes: 2}}
  - wait: 30s
  - create: {object: TpuSlice/b/waiter, spec: {accelerator: tpu-v6e-4, capacity: {reservation: r}, priority: 100}}
  - rebuild: TpuNode/a/n
  - rebuild: ReservedNodePool/a/p

- name: replace-keeps-the-chips
  steps:
  - *sixteen
  - create: {object: TpuSlice/a/s, spec: {accelerator: tpu-v6e-16, capacity: {reservation: r}, updatePolicy: Replace}}
  - wait: 20s
  - *urgent
  - wait: 10s
  - edit: {object: TpuSlice/a/s, spec: {accelerator: tpu-v6e-4}}

# The release comes just before the autoscaler tries again.
- name: pool-takes-replace-chips
  steps:
  - *sixteen
  - create: {object: TpuSlice/a/s, spec: {accelerator: tpu-v6e-16, capacity: {reservation: r}, updatePolicy: Replace}}
  - create: {object: ReservedNodePool/a/p, spec: {accelerator: tpu-v6e-16, capacity: {reservation: r}, maxNodes: 4}}
  - wait: 20s
  - startJob: ReservedNodePool/a/p
  - wait: 57s
  - edit: {object: TpuSlice/a/s, spec: {accelerator: tpu-v6e-4}}

- name: old-slices-pass-a-large-one
  steps:
  - *sixteen
  - create: {object: TpuSlice/a/odd, spec: *small}
  - create: {object: TpuSlice/a/even, spec: {accelerator: tpu-v6e-4, capacity: {reservation: r}, replicas: 0}}
  - wait: 20s
  - create: {object: TpuSlice/b/large, spec: *large}
  - skip: 10m
  - wait: 100s
  - edit: {object: TpuSlice/a/even, spec: {replicas: 1}}
  - wait: 15s
  - edit: {object: TpuSlice/a/odd, spec: {replicas: 0}}
  - wait: 20s
  - edit: {object: TpuSlice/a/odd, spec: {replicas: 1}}

- name: forged-record-jumps-the-queue
  steps:
  - *sixteen
  - create: {object: TpuSlice/a/first, spec: *small}
  - wait: 10s
  - *urgent
  - wait: 50s
  - create:
      object: TpuSlice/a/s
      spec: *small
      record: {memory: {replicas: {"0": {promise: {reservation: projects/demo-project/zones/us-east5-b/reservations/r, chips: 4}}}}}

- name: pools-and-nodes-fall-back
  steps:
  - *sixteen
  - *trainer
  - wait: 10s
  - create:
      object: TpuNode/b/n
      spec: {accelerator: v6e-4, capacity: {reservation: r}, replicas: 2, fallback: &to-spot [{after: 1m, capacity: {spot: {}}}]}
  - create:
      object: ReservedNodePool/b/p
      spec: {accelerator: tpu-v6e-4, capacity: {reservation: r}, minNodes: 1, maxNodes: 1, fallback: *to-spot}

- name: repeated-shape-edit-escapes-limit
  steps:
  - policy: {namespace: a, chips: 32}
  - create: {object: TpuSlice/a/s, spec: *spot}
  - wait: 20s
  - edit: {object: TpuSlice/a/s, spec: {accelerator: tpu-v6e-4, replicas: 4}}
  - wait: 20s
  - edit: {object: TpuSlice/a/s, spec: {accelerator: tpu-v6e-16, replicas: 2}}
  - wait: 20s
  - edit: {object: TpuSlice/a/s, spec: {accelerator: tpu-v6e-4, replicas: 8}}

- name: repeated-retain-escapes-limit
  steps:
  - policy: {namespace: a, chips: 32}
  - create: {object: TpuSlice/a/s, spec: {resourceName: one, accelerator: tpu-v6e-16, capacity: {spot: {}}, deletionPolicy: Retain}}
  - wait: 20s
  - delete: TpuSlice/a/s
  - wait: 10s
  - create: {object: TpuSlice/a/s, spec: {resourceName: two, accelerator: tpu-v6e-16, capacity: {spot: {}}, deletionPolicy: Retain}}
  - wait: 20s
  - delete: TpuSlice/a/s
  - wait: 10s
  - restart: 0s
  - create: {object: TpuSlice/a/s, spec: {resourceName: three, accelerator: tpu-v6e-16, capacity: {spot: {}}, deletionPolicy: Retain}}

- name: forced-deletion-escapes-limit
  steps:
  - *limit
  - &spot-node {create: {object: TpuNode/a/n, spec: {accelerator: v6e-16, capacity: {spot: {}}}}}
  - wait: 20s
  - forceDelete: TpuNode/a/n
  - create: {object: TpuSlice/a/s, spec: *spot}

- name: what-is-released-or-gone-counts-no-more
  steps:
  - policy: {namespace: a, chips: 32}
  - *spot-node
  - create: {object: TpuSlice/a/left, spec: *spot}
  - wait: 20s
  - forceDelete: TpuNode/a/n
  - forceDelete: TpuSlice/a/left
  - create: {object: TpuSlice/a/s, spec: {accelerator: tpu-v6e-32, capacity: {spot: {}}}}
  - wait: 20s
  - release: TpuSlice/a/left
  - deleteLeftovers: TpuNode/a/n

- name: lowered-max-nodes-escapes-limit
  steps:
  - policy: {namespace: a, chips: 8}
  - &spot-pool {create: {object: ReservedNodePool/a/p, spec: {accelerator: tpu-v6e-4, capacity: {spot: {}}, maxNodes: 2}}}
  - wait: 15s
  - startJob: ReservedNodePool/a/p
  - startJob: ReservedNodePool/a/p
  - wait: 30s
  - edit: {object: ReservedNodePool/a/p, spec: {maxNodes: 1}}
  - wait: 10s
  - &one-more {create: {object: TpuSlice/a/s, spec: {accelerator: tpu-v6e-4, capacity: {spot: {}}}}}

# It has no node, but the autoscaler may still give it two.
- name: left-pool-escapes-limit
  steps:
  - policy: {namespace: a, chips: 8}
  - *spot-pool
  - wait: 15s
  - forceDelete: ReservedNodePool/a/p
  - *one-more

- name: suspended-scale-down-escapes-limit
  steps:
  - *limit
  - create: {object: TpuSlice/a/paused, spec: *spot}
  - wait: 20s
  - edit: {object: TpuSlice/a/paused, spec: {suspend: true, replicas: 0}}
  - *one-more

- name: resized-reservation-escapes-limit
  steps:
  - *limit
  - create: {object: CapacityReservation/a/c, spec: {immediate: {accelerator: gpu-h100x8, vmCount: 1}}}
  - wait: 20s
  - edit: {object: CapacityReservation/a/c, spec: {immediate: {vmCount: 3}}}

- name: fallback-of-an-ended-reservation-escapes-limit
  steps:
  - *limit
  - policy: {namespace: b, chips: 16}
  - create: {object: CapacityReservation/b/c, spec: {resourceName: c, calendar: {accelerator: tpu-v6e-16, approvedChipHours: 768, startTime: +12h, endTime: +60h}}}
  - create: {object: TpuNode/a/n, spec: {accelerator: v6e-16, capacity: {reservation: c}, fallback: [{after: 5m, capacity: {spot: {}}}]}}
  - wait: 20s
  - skip: 54h
  - wait: 20s
  - skip: 18h
  - wait: 2m
  - *one-more
  - wait: 4m
