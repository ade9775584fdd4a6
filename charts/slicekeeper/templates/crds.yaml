{{- /* A template, because Helm never upgrades what lies in crds/. */}}
{{- if .Values.crds.install }}
{{ .Files.Get "files/crds.yaml" | default nil | required "files/crds.yaml is a link to deploy/crds.yaml, and this copy of the chart has lost it: use the output of `helm package`" }}
{{- end }}
