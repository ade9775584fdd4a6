apiVersion: slicekeeper.dev/v1alpha1
kind: TpuSlice
metadata: {name: trainer}
spec:
  zone: us-east5-b
  accelerator: tpu-v6e-16
  capacity:
    reservationRef: {name: v6e}
