{{- range $name, $job := .Values.exportJobs }}
{{- if not (hasKey ($.Values.config.exports | default dict) $name) }}
{{- fail (printf "exportJobs.%s: config.exports has no export of that name" $name) }}
{{- end }}
{{- /* A CronJob's name has 52 characters at most, and fewer kinds than an export's. */}}
{{- $full := printf "%s-%s" (include "gatekeeper.name" $) $name }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "gatekeeper.validName" (list $full 52) }}
  labels:
    {{- include "gatekeeper.labels" $ | nindent 4 }}
    app.kubernetes.io/component: export
spec:
  schedule: {{ quote $job.schedule }}
  {{- with $job.timeZone }}
  timeZone: {{ quote . }}
  {{- end }}
  suspend: {{ $job.suspend | default false }}
  # An export has one manifest, and so one writer.
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      podFailurePolicy:
        rules:
          # An evicted pod has released its lease, and the next one goes on from its checkpoint.
          - action: Ignore
            onPodConditions: [{type: DisruptionTarget, status: "True"}]
          # Drift (1) and bad config (2) do not pass by trying again.
          - action: FailJob
            onExitCodes: {operator: In, values: [1, 2]}
      template:
        metadata:
          labels:
            {{- include "gatekeeper.labels" $ | nindent 12 }}
            app.kubernetes.io/component: export
            {{- with $.Values.podLabels }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with $.Values.podAnnotations }}
          annotations: {{- toYaml . | nindent 12 }}
          {{- end }}
        spec:
          restartPolicy: Never
          {{- include "gatekeeper.pod" $ | nindent 10 }}
          containers:
            - name: export
              args: {{ concat (list "export" $name "--config" "gatekeeper.yaml") (dig "args" $.Values.exportDefaults.args $job) | toJson }}
              {{- include "gatekeeper.container" $ | nindent 14 }}
              resources: {{- $job.resources | default $.Values.exportDefaults.resources | toYaml | nindent 16 }}
{{- end }}
