# A legacy TPU node, which runs TensorFlow and takes its address from a /29 block. It goes through the deprecated v1 API.
apiVersion: slicekeeper.dev/v1alpha1
kind: TpuNode
metadata:
  name: legacy
spec:
  zone: us-central1-b
  accelerator: v3-8
  capacity:
    onDemand: {}
  tensorflowVersion: 2.12.0
  cidrBlock: 10.6.0.0/29
