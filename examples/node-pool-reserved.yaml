# One H100 VM, reserved, and a pool that takes its nodes from that reservation only.
apiVersion: slicekeeper.dev/v1alpha1
kind: CapacityReservation
metadata:
  name: h100-for-pool
spec:
  zone: us-east5-b
  immediate:
    accelerator: gpu-h100x8
    vmCount: 1
---
apiVersion: slicekeeper.dev/v1alpha1
kind: ReservedNodePool
metadata:
  name: h100
spec:
  cluster: {name: ml, location: us-east5}
  accelerator: gpu-h100x8
  maxNodes: 1
  capacity:
    reservationRef: {name: h100-for-pool}
  node:
    labels: {team: research}
    gpuDriverVersion: Latest
