# The smallest multi-host slice: two VMs with four v6e chips each. Google deletes them after ten minutes, and they are
# not bought again, even after a fault.
apiVersion: slicekeeper.dev/v1alpha1
kind: TpuSlice
metadata:
  name: verify
spec:
  zone: us-east5-b
  resourceName: verify-slice
  accelerator: tpu-v6e-8
  capacity:
    flexStart:
      maxRunDuration: 10m
  repair:
    policy: None
