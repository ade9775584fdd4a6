# One Spot TPU VM with four v5e chips. When Google takes it back, it is replaced.
apiVersion: slicekeeper.dev/v1alpha1
kind: TpuNode
metadata:
  name: notebook
spec:
  zone: us-west4-a
  accelerator: v5litepod-4
  capacity:
    spot: {}
  labels:
    team: research
  metadata:
    startup-script: pip install 'jax[tpu]'
