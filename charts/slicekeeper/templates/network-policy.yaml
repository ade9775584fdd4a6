{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "slicekeeper.metadata" (list .) }}
spec:
  podSelector:
    matchLabels:
      {{- include "slicekeeper.labels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
  - ports: [{port: metrics, protocol: TCP}]
    {{- with .Values.networkPolicy.metricsFrom }}
    from: {{- toYaml . | nindent 4 }}
    {{- end }}
  egress:
  - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
  # Google's APIs and the API server, whose addresses are not fixed.
  - ports: [{port: 443, protocol: TCP}, {port: 6443, protocol: TCP}]
  # Workload Identity's metadata server, with Dataplane V2 and without.
  - to: [{ipBlock: {cidr: 169.254.169.254/32}}]
    ports: [{port: 80, protocol: TCP}]
  - to: [{ipBlock: {cidr: 169.254.169.252/32}}]
    ports: [{port: 988, protocol: TCP}]
  {{- with .Values.networkPolicy.extraEgress }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}
