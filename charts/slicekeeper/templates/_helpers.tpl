{{/* Names are fixed, not taken from the release: an operator serves the whole cluster, so there is only one. */}}

{{- define "slicekeeper.labels" -}}
app.kubernetes.io/name: slicekeeper
{{- end }}

{{/* The metadata of an object in the operator's namespace. Takes the root and more labels. */}}
{{- define "slicekeeper.metadata" -}}
metadata:
  name: slicekeeper
  namespace: {{ (first .).Release.Namespace }}
  labels:
    {{- include "slicekeeper.labels" . | nindent 4 }}
    {{- range rest . }}{{ with . }}{{ toYaml . | nindent 4 }}{{ end }}{{ end }}
{{- end }}

{{/* The head of a ClusterRole. Takes its name. */}}
{{- define "slicekeeper.clusterRole" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ . }}
  labels:
    {{- include "slicekeeper.labels" . | nindent 4 }}
{{- end }}

{{/* Gives the operator a role in one namespace, or with "*" in all. Takes root, kind, role and namespace. */}}
{{- define "slicekeeper.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ eq .namespace "*" | ternary "ClusterRoleBinding" "RoleBinding" }}
metadata:
  name: {{ .role }}
  {{- if ne .namespace "*" }}
  namespace: {{ .namespace | quote }}
  {{- end }}
  labels:
    {{- include "slicekeeper.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .role }}}
subjects:
- {kind: ServiceAccount, name: slicekeeper, namespace: {{ .root.Release.Namespace }}}
{{- end }}

{{- define "slicekeeper.namespacedKinds" -}}
capacityreservations tpuslices reservednodepools tpunodes reservationmaintenances faultyhostreports
{{- end }}

{{/* What the CRDs carry too: no uninstall or prune removes the object. */}}
{{- define "slicekeeper.keep" -}}
argocd.argoproj.io/sync-options: Prune=false,Delete=false
helm.sh/resource-policy: keep
kustomize.toolkit.fluxcd.io/prune: disabled
{{- end }}
