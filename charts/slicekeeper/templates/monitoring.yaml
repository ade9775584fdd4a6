{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "slicekeeper.metadata" (list . .Values.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels:
      {{- include "slicekeeper.labels" . | nindent 6 }}
  endpoints:
  - {port: metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "slicekeeper.metadata" (list . .Values.prometheusRule.labels) }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "slicekeeper.metadata" (list . .Values.dashboard.labels) }}
data:
  slicekeeper.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
