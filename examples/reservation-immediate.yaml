# Reserves two VMs of eight H100s now, and lets another project use them. Billing starts at once.
apiVersion: slicekeeper.dev/v1alpha1
kind: CapacityReservation
metadata:
  name: h100
spec:
  zone: us-central1-a
  shareWith: [research-project]
  immediate:
    accelerator: gpu-h100x8
    vmCount: 2
