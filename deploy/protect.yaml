# Generated from the chart by `make manifests`. Do not edit.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: slicekeeper-protect
  labels:
    app.kubernetes.io/name: slicekeeper
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  failurePolicy: Fail
  matchConstraints:
    # The server's defaults are written out, or GitOps tools would see a difference.
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - apiGroups: [slicekeeper.dev]
      apiVersions: ["*"]
      resources: ["*"]
      scope: "*"
      operations: [DELETE]
    # Deleting a CRD removes its objects without asking any policy, so a CRD can carry the annotation too.
    - apiGroups: [apiextensions.k8s.io]
      apiVersions: ["*"]
      resources: [customresourcedefinitions]
      scope: "*"
      operations: [DELETE]
  validations:
  - expression: oldObject.metadata.?annotations[?'slicekeeper.dev/protect'].orValue('').lowerAscii() != 'true'
    reason: Forbidden
    messageExpression: >-
      oldObject.kind + ' ' + oldObject.metadata.name +
      ' is protected; to delete it, first remove the annotation slicekeeper.dev/protect'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slicekeeper-protect
  labels:
    app.kubernetes.io/name: slicekeeper
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: slicekeeper-protect
  validationActions: [Deny]
