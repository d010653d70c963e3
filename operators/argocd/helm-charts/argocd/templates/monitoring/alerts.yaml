{{- /* The series are kube-state-metrics'. A component that is off has none, and so never alerts. */}}
{{- if and .Values.monitoring.enabled (include "argocd.hasMonitoring" .) }}
{{- $redis := list "deployment" (include "argocd.name" (list . "redis")) "warning" }}
{{- if .Values.ha.enabled }}
  {{- $redis = list "statefulset" (include "argocd.statefulSetName" (list . "redis-ha-server")) "warning" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "argocd.metadata" (dict "root" . "name" "argocd-component-status-alert") }}
spec:
  groups:
    - name: ArgoCDComponentStatus
      rules:
        {{- range $component, $workload := dict
          "ApplicationController" (list "statefulset" (include "argocd.controllerName" .) "critical")
          "Server" (list "deployment" (include "argocd.name" (list . "server")) "critical")
          "RepoServer" (list "deployment" (include "argocd.name" (list . "repo-server")) "critical")
          "ApplicationSetController" (list "deployment" (include "argocd.name" (list . "applicationset-controller")) "warning")
          "Dex" (list "deployment" (include "argocd.name" (list . "dex-server")) "warning")
          "NotificationsController" (list "deployment" (include "argocd.name" (list . "notifications-controller")) "warning")
          "Redis" $redis }}
        {{- $kind := first $workload }}
        {{- $series := printf "{%s=%q, namespace=%q}" $kind (index $workload 1) $.Release.Namespace }}
        - alert: {{ $component }}NotReady
          expr: {{ printf "kube_%s_status_replicas%s != kube_%s_status_replicas_ready%s" $kind $series $kind $series | toJson }}
          for: {{ eq (last $workload) "critical" | ternary "1m" "5m" }}
          labels: {severity: {{ last $workload }}}
          annotations:
            message: {{ printf "%s in namespace %s has pods that are not ready" (index $workload 1) $.Release.Namespace | toJson }}
        {{- end }}
{{- end }}
