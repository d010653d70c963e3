{{- if include "argocd.hasMonitoring" . }}
{{- if .Values.prometheus.enabled }}
  {{- if .Values.controller.enabled }}
    {{- include "argocd.serviceMonitor" (dict "root" . "suffix" "metrics" "options" .Values.controller.metrics) }}
  {{- end }}
  {{- if .Values.server.enabled }}
    {{- include "argocd.serviceMonitor" (dict "root" . "suffix" "server-metrics" "options" .Values.server.metrics) }}
  {{- end }}
  {{- if include "argocd.runsRepo" . }}
    {{- include "argocd.serviceMonitor" (dict "root" . "suffix" "repo-server-metrics" "service" "repo-server" "options" .Values.repo.metrics) }}
  {{- end }}
{{- end }}
{{- if .Values.notifications.enabled }}
  {{- include "argocd.serviceMonitor" (dict "root" . "suffix" "notifications-controller-metrics" "options" .Values.notifications.metrics) }}
{{- end }}
{{- end }}

{{- define "argocd.serviceMonitor" }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "argocd.metadata" (dict "root" .root "suffix" .suffix "labels" (dict "release" "prometheus-operator")) }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ include "argocd.name" (list .root (.service | default .suffix)) | toJson }}
  endpoints:
    - port: metrics
      {{- with (.options).interval }}
      interval: {{ toJson . }}
      {{- end }}
      {{- with (.options).scrapeTimeout }}
      scrapeTimeout: {{ toJson . }}
      {{- end }}
{{- end }}
