apiVersion: v1
kind: Namespace
metadata:
  name: ml
  annotations:
    # Deleting a namespace deletes its slices, so neither tool may prune it.
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
---
apiVersion: slicekeeper.dev/v1alpha1
kind: CapacityReservation
metadata:
  name: v6e
  namespace: ml
spec:
  zone: us-east5-b
  existing: {name: my-v6e-reservation}
---
apiVersion: slicekeeper.dev/v1alpha1
kind: TpuSlice
metadata:
  name: trainer
  namespace: ml
  annotations:
    argocd.argoproj.io/sync-wave: "1"
    # Removing this slice takes two commits: one drops this line, and the next the object.
    slicekeeper.dev/protect: "true"
spec:
  zone: us-east5-b
  accelerator: tpu-v6e-16
  capacity:
    reservationRef: {name: v6e}
