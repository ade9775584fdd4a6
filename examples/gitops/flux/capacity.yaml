apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: capacity
  namespace: flux-system
spec:
  dependsOn: [{name: slicekeeper}]
  sourceRef: {kind: GitRepository, name: slicekeeper}
  path: ./examples/gitops/capacity
  interval: 10m
  prune: true
  # Deleting this Kustomization leaves the hardware running.
  deletionPolicy: Orphan
  # Waiting for capacity is not a failure, and can take long. A timeout cancels nothing: Flux looks again.
  wait: true
  timeout: 30m
  retryInterval: 1m
