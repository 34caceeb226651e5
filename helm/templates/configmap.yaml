{{- $config := deepCopy .Values.config }}
{{- $_ := set $config.http "listen" (printf "${GATEKEEPER_LISTEN:-0.0.0.0:%d}" (int .Values.port)) }}
{{- $_ := set $config "state_dir" ($config.state_dir | default "/tmp/gatekeeper") }}
{{- /* Helm sorts keys, but among table patterns the later one wins. A list keeps their order. */}}
{{- $tables := $config.tables }}
{{- $ordered := and $tables (kindIs "slice" $tables) }}
{{- if or $ordered (not $tables) }}{{ $_ := unset $config "tables" }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gatekeeper.name" . }}
  labels: {{- include "gatekeeper.labels" . | nindent 4 }}
data:
  gatekeeper.yaml: |
    {{- toYaml $config | nindent 4 }}
    {{- if $ordered }}
    tables:
      {{- range $tables }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
    {{- end }}
  {{- with .Values.files }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
