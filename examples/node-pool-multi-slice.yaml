# Two Spot slices of 16 chips for a multi-slice job. Each pool has no node until a pod needs its slice.
apiVersion: slicekeeper.dev/v1alpha1
kind: ReservedNodePool
metadata:
  name: v6e-16-spot
spec:
  cluster: {name: ml, location: us-east5}
  zone: us-east5-b
  accelerator: tpu-v6e-16
  replicas: 2
  capacity:
    spot: {}
