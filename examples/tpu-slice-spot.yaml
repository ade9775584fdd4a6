# Two Spot slices of 16 chips. A preempted one is rebuilt, and one that gets no hardware tries another zone.
apiVersion: slicekeeper.dev/v1alpha1
kind: TpuSlice
metadata:
  name: sweep
spec:
  zone: us-east5-b
  accelerator: tpu-v6e-16
  replicas: 2
  capacity:
    spot: {}
  repair:
    maxAttempts: 20
  fallback:
    - after: 30m
      zone: us-east5-a
