# A reservation of one T4 VM, and a pool that keeps one node on it. Both bill until they are deleted.
# Name your own cluster, and a zone of its region that has T4s.
apiVersion: slicekeeper.dev/v1alpha1
kind: CapacityReservation
metadata:
  name: verify
spec:
  zone: us-central1-a
  resourceName: verify-t4
  immediate:
    accelerator: gpu-t4
    vmCount: 1
---
apiVersion: slicekeeper.dev/v1alpha1
kind: ReservedNodePool
metadata:
  name: verify
spec:
  cluster: {name: ml, location: us-central1}
  resourceName: verify-pool
  accelerator: gpu-t4
  capacity:
    reservationRef: {name: verify}
  minNodes: 1
  maxNodes: 1
  # Without this, a pool in another cluster than the operator's would wait for its node to go before it is deleted.
  whenBusy: Evict
