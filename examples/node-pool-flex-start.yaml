# GPUs for up to six hours at a time. A ProvisioningRequest gets all of a job's nodes at once.
apiVersion: slicekeeper.dev/v1alpha1
kind: ReservedNodePool
metadata:
  name: h100-flex
spec:
  cluster: {name: ml, location: us-east5}
  zone: us-east5-b
  accelerator: gpu-h100
  queuedProvisioning: true
  capacity:
    flexStart: {maxRunDuration: 6h}
