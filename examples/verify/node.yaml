# One v6e chip through the Cloud TPU API. It waits for up to an hour, and Google deletes it after ten minutes.
apiVersion: slicekeeper.dev/v1alpha1
kind: TpuNode
metadata:
  name: verify
spec:
  zone: us-east5-b
  resourceName: verify-node
  accelerator: v6e-1
  capacity:
    flexStart:
      maxRunDuration: 10m
  queued:
    validUntil: 1h
  repair:
    policy: None
