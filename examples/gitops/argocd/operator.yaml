# The operator, from the chart in your copy of this repository.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: slicekeeper
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/slicekeeper.git
    targetRevision: main
    path: charts/slicekeeper
    helm:
      valuesObject:
        project: demo-project
        installation: ml-prod
        cluster: us-east5/ml
        image: {repository: us-docker.pkg.dev/demo-project/tools/slicekeeper}
  destination: {server: https://kubernetes.default.svc, namespace: slicekeeper-system}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
