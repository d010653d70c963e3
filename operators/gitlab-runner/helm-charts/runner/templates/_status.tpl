{{- define "runner.status" }}
{{- $found := dict }}
{{- include "runner.references" (dict "root" . "found" $found) }}
{{- $problems := prepend $found.problems (include "runner.mistake" .) | compact }}
{{- /* A pod is ready only once it has registered. */}}
{{- $deployment := lookup "apps/v1" "Deployment" .Release.Namespace (print .Release.Name "-runner") }}
{{- $isRegistered := dig "status" "readyReplicas" 0 $deployment }}
{{- if and $isRegistered .Report.ready (not $problems) }}
phase: Running
{{- else }}
phase: Pending
message: {{ coalesce (join "; " $problems) .Report.failure (and (not .Report.ready) .Report.message) "no pod has registered" | quote }}
{{- end }}
{{- if $isRegistered }}
registration: succeeded
{{- end }}
notices:
{{- range $found.ignored }}
  - {{ quote . }}
{{- end }}
{{- if and .Values.gcs.credentials .Values.gcs.credentialsFile }}
  - spec.gcs.credentialsFile has no effect beside spec.gcs.credentials
{{- end }}
{{- $global := dict }}
{{- include "runner.global" (dict "root" . "into" $global) }}
{{- if has (toString $global.log_level | lower) (list "debug" "trace") }}
  - at this log level, the manager's log shows the token and the variables of each job
{{- end }}
{{- include "runner.templateNotices" (dict "root" . "found" $found) | indent 2 }}
{{- end }}
