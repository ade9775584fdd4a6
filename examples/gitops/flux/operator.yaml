apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: slicekeeper
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: slicekeeper}
  path: ./examples/gitops/operator
  interval: 10m
  prune: true
  wait: true
