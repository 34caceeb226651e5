{{- if .Values.prometheusRule.enabled }}
{{- $job := printf "job=\"%s-metrics\", namespace=\"%s\"" (include "gatekeeper.name" .) .Release.Namespace }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "gatekeeper.name" . }}
  labels:
    {{- include "gatekeeper.labels" . | nindent 4 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec: {{- .Files.Get "files/alerts.yaml" | replace "job=\"gatekeeper\"" $job | fromYaml | toYaml | nindent 2 }}
{{- end }}
