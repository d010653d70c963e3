{{- $obstacle := include "export.obstacle" . }}
{{- if .Values.schedule }}
{{- if not $obstacle }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ toJson .Release.Name }}
  labels: {{ include "export.labels" . }}
spec:
  schedule: {{ toJson .Values.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      {{- /* A pod that cannot start would otherwise keep all later backups from running. */}}
      activeDeadlineSeconds: 3600
      {{- include "export.template" . | nindent 6 }}
{{- end }}
{{- else }}
{{- $resource := include "export.resource" . | fromJson }}
{{- $isCompleted := eq (dig "status" "phase" "" $resource) "Completed" }}
{{- $job := lookup "batch/v1" "Job" .Release.Namespace .Release.Name }}
{{- $wasRunByUs := dig "metadata" "annotations" "opwright.dev/runs" "" $resource }}
{{- $isPredecessors := and $job (eq (dig "metadata" "labels" "app.kubernetes.io/part-of" "" $job) "argocd") (not (include "common.isOurs" $job)) }}
{{- if and $obstacle (not $isCompleted) }}
{{- fail $obstacle }}
{{- else if not (or $obstacle $isPredecessors (and $isCompleted (not $wasRunByUs))) }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ toJson .Release.Name }}
  labels: {{ include "export.labels" . }}
spec:
  {{- include "export.template" . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "export.template" }}
{{- $pod := dict "root" . "name" .Release.Name "spec" .Values "controller" (include "export.controller" . | fromJson).spec.template.spec
  "script" (.Files.Get "scripts/export") "steps" (list "argocd" "storage") -}}
template:
  metadata:
    labels: {{ include "export.labels" . }}
  spec: {{ include "backup.pod" $pod }}
{{- end }}
