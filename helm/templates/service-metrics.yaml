{{- if .Values.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "gatekeeper.name" . }}-metrics
  labels:
    {{- include "gatekeeper.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  # An unready pod's metrics are the ones that say what is wrong.
  publishNotReadyAddresses: true
  selector: {{- include "gatekeeper.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.port }}, targetPort: http}
{{- end }}
