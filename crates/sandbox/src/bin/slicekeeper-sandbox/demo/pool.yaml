apiVersion: slicekeeper.dev/v1alpha1
kind: ReservedNodePool
metadata: {name: v6e-16}
spec:
  resourceName: v6e-16
  cluster: {name: ml, location: us-east5}
  accelerator: tpu-v6e-16
  replicas: 2
  capacity:
    reservationRef: {name: v6e}
