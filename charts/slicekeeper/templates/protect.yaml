{{- /* It guards the objects, so like them it outlives the operator. */ -}}
{{- define "slicekeeper.protectMetadata" -}}
metadata:
  name: slicekeeper-protect
  labels:
    {{- include "slicekeeper.labels" . | nindent 4 }}
  annotations:
    {{- include "slicekeeper.keep" . | nindent 4 }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "slicekeeper.protectMetadata" . }}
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
{{ include "slicekeeper.protectMetadata" . }}
spec:
  policyName: slicekeeper-protect
  validationActions: [Deny]
