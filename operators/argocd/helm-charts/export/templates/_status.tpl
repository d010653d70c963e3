{{- define "export.status" }}
{{- $obstacle := include "export.obstacle" . }}
{{- $phase := "Pending" }}
{{- if .Values.schedule }}
  {{- $times := (lookup "batch/v1" "CronJob" .Release.Namespace .Release.Name).status | default dict }}
  {{- $isBehind := lt ($times.lastSuccessfulTime | default "") ($times.lastScheduleTime | default "") }}
  {{- if and $isBehind (not $times.active) }}{{ $phase = "Failed" }}
  {{- else if $times.lastSuccessfulTime }}{{ $phase = "Completed" }}
  {{- end }}
{{- else }}
  {{- with lookup "batch/v1" "Job" .Release.Namespace .Release.Name }}
    {{- range (.status).conditions }}
      {{- if eq .status "True" }}{{ $phase = get (dict "Complete" "Completed" "Failed" "Failed") .type | default $phase }}{{ end }}
    {{- end }}
  {{- else }}
    {{- /* The end of a Job outlasts it. */}}
    {{- $phase = include "export.resource" . | fromJson | dig "status" "phase" "" | default $phase }}
  {{- end }}
{{- end }}
phase: {{ toJson $phase }}
{{- if and $obstacle .Values.schedule }}
notices: [{{ toJson $obstacle }}]
{{- end }}
{{- end }}
