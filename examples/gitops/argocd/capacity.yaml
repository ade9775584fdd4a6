# It has no resources finalizer, so deleting the Application leaves the hardware running.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: capacity
  namespace: argocd
  annotations:
    argocd.argoproj.io/compare-options: ServerSideDiff=true
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/slicekeeper.git
    targetRevision: main
    path: examples/gitops/capacity
  destination: {server: https://kubernetes.default.svc, namespace: ml}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [ServerSideApply=true]
    # On a new cluster, the first tries can come before the CRDs.
    retry:
      limit: 10
      backoff: {duration: 10s, factor: 2, maxDuration: 3m}
