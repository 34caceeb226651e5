{{/* Short enough to take a suffix and still be a valid name. */}}
{{- define "gatekeeper.name" -}}
{{- ternary .Release.Name (printf "%s-gatekeeper" .Release.Name) (contains "gatekeeper" .Release.Name) | trunc 54 | trimSuffix "-" -}}
{{- end }}

{{- define "gatekeeper.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "gatekeeper.labels" -}}
{{ include "gatekeeper.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{- define "gatekeeper.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (ternary (include "gatekeeper.name" .) "default" .Values.serviceAccount.create) -}}
{{- end }}

{{/* What the pods of the roles and of the exports have in common. */}}
{{- define "gatekeeper.pod" -}}
serviceAccountName: {{ include "gatekeeper.serviceAccount" . }}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
volumes:
  - name: config
    configMap:
      name: {{ include "gatekeeper.name" . }}
  - name: scratch
    emptyDir: {}
  {{- range $index, $secret := .Values.mountedSecrets }}
  - name: secret-{{ $index }}
    secret:
      secretName: {{ $secret | quote }}
      defaultMode: 288 # r--r-----
  {{- end }}
  {{- with .Values.extraVolumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{- define "gatekeeper.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
workingDir: /etc/gatekeeper
terminationMessagePolicy: FallbackToLogsOnError
securityContext: {{- toYaml .Values.securityContext | nindent 2 }}
{{- with .Values.extraEnv }}
env: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.existingSecrets }}
envFrom:
  {{- range . }}
  - secretRef:
      name: {{ quote . }}
  {{- end }}
{{- end }}
volumeMounts:
  - {name: config, mountPath: /etc/gatekeeper, readOnly: true}
  - {name: scratch, mountPath: /tmp}
  {{- range $index, $secret := .Values.mountedSecrets }}
  - {name: secret-{{ $index }}, mountPath: /etc/secrets/{{ $secret }}, readOnly: true}
  {{- end }}
  {{- with .Values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
