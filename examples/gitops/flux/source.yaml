# Your copy of this repository.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: slicekeeper
  namespace: flux-system
spec:
  url: https://git.example.com/platform/slicekeeper.git
  ref: {branch: main}
  interval: 1m
