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

{{/* Takes a name and the most characters that it may have. One that must change gains a digest. */}}
{{- define "gatekeeper.validName" -}}
{{- $name := index . 0 }}
{{- $valid := regexReplaceAll "[^a-z0-9]+" (lower $name) "-" | trunc (sub (index . 1) 7 | int) | trimSuffix "-" }}
{{- ternary $name (printf "%s-%s" $valid (sha256sum $name | trunc 6)) (eq $name $valid) }}
{{- end }}

{{/* What a running pod does not take up from its ConfigMap, so that a change must restart it. */}}
{{- define "gatekeeper.readAtStart" -}}
{{- toJson (omit .Values.config "policy" "tables" "consumers" "approvals" "exports") }}
{{- toJson (dig "helper_tables" list (.Values.config.policy | default dict)) }}
{{- range $name, $text := .Values.files }}
{{- if not (hasSuffix ".avsc" $name) }}{{ toJson (list $name $text) }}{{ end }}
{{- end }}
{{- end }}

{{/* What gets a Deployment and a budget: the three roles, and each relay of the config. */}}
{{- define "gatekeeper.workloads" -}}
{{- $all := list }}
{{- range $role := list "scanner" "decider" "server" }}
{{- $all = append $all (dict
  "name" (printf "%s-%s" (include "gatekeeper.name" $) $role)
  "component" $role
  "labels" (dict "app.kubernetes.io/component" $role)
  "args" (list "serve" "--role" $role "--config" "gatekeeper.yaml")
  "values" (get $.Values $role)) }}
{{- end }}
{{- $relays := .Values.config.relays | default dict }}
{{- range $name, $_ := .Values.relays }}
{{- if not (hasKey $relays $name) }}
{{- fail (printf "relays.%s: config.relays has no relay of that name" $name) }}
{{- end }}
{{- end }}
{{- if and $relays (not .Values.relayDefaults) }}
{{- fail "relayDefaults is missing, as after --reuse-values from a chart without relays; use --reset-then-reuse-values" }}
{{- end }}
{{- range $name, $_ := $relays }}
{{- /* Not `merge`, which takes `replicas: 0` for a value that was left out. */}}
{{- $values := deepCopy $.Values.relayDefaults }}
{{- range $key, $value := dig $name dict ($.Values.relays | default dict) }}
{{- $_ := set $values $key $value }}
{{- end }}
{{- $args := list "relay" "--config" "gatekeeper.yaml" "--listen" (printf "%s:%d" $values.host (int $.Values.port)) }}
{{- with $values.fromGroup }}
{{- $args = concat $args (list "--from-group" .) }}
{{- end }}
{{- $all = append $all (dict
  "name" (include "gatekeeper.validName" (list (printf "%s-relay-%s" (include "gatekeeper.name" $) $name) 63))
  "component" "relay"
  "labels" (dict "app.kubernetes.io/component" "relay" "gatekeeper/relay" (include "gatekeeper.validName" (list $name 63) | trimPrefix "-"))
  "args" (concat $args ($values.args | default list) (list "--" $name))
  "values" $values) }}
{{- end }}
{{- toJson $all }}
{{- end }}

{{/* What the pods of the roles, the relays and the exports have in common. */}}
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
