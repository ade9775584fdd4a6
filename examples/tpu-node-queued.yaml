# Two v6e-16 nodes, granted together. Google queues the request for up to a day, and the nodes then run for six hours.
apiVersion: slicekeeper.dev/v1alpha1
kind: TpuNode
metadata:
  name: sweep
spec:
  zone: us-east5-b
  accelerator: v6e-16
  capacity:
    flexStart:
      maxRunDuration: 6h
  queued:
    nodeCount: 2
    validUntil: 1d
