# A preemptible legacy TPU node, peered through Service Networking. The network, its reserved address range and its
# connection to servicenetworking.googleapis.com are yours to make; until they exist, the cause is NetworkNotFound.
apiVersion: slicekeeper.dev/v1alpha1
kind: TpuNode
metadata:
  name: legacy-peered
spec:
  zone: us-central1-b
  accelerator: v3-8
  capacity:
    preemptible: {}
  tensorflowVersion: 2.12.0
  network: tpu-peering
  useServiceNetworking: true
  description: Nightly evaluation
  labels:
    team: research
