{{- define "argocd.status" }}
{{- $ssoMistake := include "argocd.ssoMistake" . }}
{{- $dex := include "argocd.dex" . | fromJson }}
{{- $states := dict "applicationController" (include "argocd.state" (list . "StatefulSet" (include "argocd.controllerName" .))) }}
{{- range $field, $suffix := dict "server" "server" "repo" "repo-server" "redis" "redis" "sso" "dex-server" "applicationSetController" "applicationset-controller" }}
  {{- $_ := set $states $field (include "argocd.state" (list $ "Deployment" (include "argocd.name" (list $ $suffix)))) }}
{{- end }}
{{- if include "argocd.runsRedisHA" . }}
  {{- $servers := include "argocd.state" (list . "StatefulSet" (include "argocd.statefulSetName" (list . "redis-ha-server"))) }}
  {{- $proxy := include "argocd.state" (list . "Deployment" (include "argocd.name" (list . "redis-ha-haproxy"))) }}
  {{- $_ := set $states "redis" (eq $servers "Running" | ternary $proxy $servers) }}
{{- end }}
{{- if .Values.notifications.enabled }}
  {{- $_ := set $states "notificationsController" (include "argocd.state" (list . "Deployment" (include "argocd.name" (list . "notifications-controller")))) }}
{{- end }}
{{- if $ssoMistake }}{{ $_ := set $states "sso" "Failed" }}{{ end }}

{{- /* Dex cannot start for OpenShift's OAuth server where there is none. That is a notice, and no reason to wait. */}}
{{- $waiting := false }}
{{- range $field, $needed := dict
  "applicationController" .Values.controller.enabled
  "server" .Values.server.enabled
  "repo" (include "argocd.runsRepo" .)
  "redis" (include "argocd.runsRedis" .)
  "sso" (and $dex (or (not $dex.openShiftOAuth) (include "argocd.onOpenShift" .))) }}
  {{- if and $needed (ne (get $states $field) "Running") }}{{ $waiting = true }}{{ end }}
{{- end }}
{{- with and .Values.import (lookup "batch/v1" "Job" .Release.Namespace (include "argocd.name" (list . "import"))) }}
  {{- if not (.status).succeeded }}{{ $waiting = true }}{{ end }}
{{- end }}
{{- $host := include "argocd.host" . }}
{{- if and (include "argocd.serverRoute" . | fromJson) (not $host) }}{{ $waiting = true }}{{ end }}
{{- $reasonToWait := and .Report.failure (include "argocd.reasonToWait" .) }}

phase: {{ if $reasonToWait }}Pending{{ else if .Report.failure }}Failed{{ else if or $waiting .Report.deleting }}Pending{{ else }}Available{{ end }}
{{- range $field, $value := merge $states (dict
  "host" $host "repoTLSChecksum" (include "argocd.repoTLSChecksum" .) "redisTLSChecksum" (include "argocd.redisTLSChecksum" .)) }}
{{- if $value }}
{{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
conditions:
  {{- if $reasonToWait }}
  - {type: Reconciled, status: "False", reason: Unsupported, message: {{ toJson $reasonToWait }}}
  {{- else if .Report.failure }}
  - type: Reconciled
    status: "False"
    reason: ErrorOccurred
    message: {{ empty $ssoMistake | ternary .Report.failure (print "illegal SSO configuration: " $ssoMistake) | toJson }}
  {{- else }}
  - {type: Reconciled, status: "True", reason: Success, message: ""}
  {{- end }}
notices: {{ include "argocd.notices" . | splitList "\n" | compact | toJson }}
{{- end }}

{{/* (list $ KIND NAME) */}}
{{- define "argocd.state" }}
  {{- $workload := lookup "apps/v1" (index . 1) (first .).Release.Namespace (last .) }}
  {{- $state := "Pending" }}
  {{- range dig "status" "conditions" list $workload }}
    {{- if and (eq .type "ReplicaFailure") (eq .status "True") }}{{ $state = "Failed" }}{{ end }}
  {{- end }}
  {{- if not $workload }}Unknown
  {{- else if eq (dig "status" "readyReplicas" 0 $workload | int) (dig "spec" "replicas" 1 $workload | int) }}Running
  {{- else }}{{ $state }}
  {{- end }}
{{- end }}

{{/* The host that a router has admitted, or without a Route the addresses of the Ingress. */}}
{{- define "argocd.host" }}
  {{- $hosts := list }}
  {{- with include "argocd.serverRoute" . | fromJson }}
    {{- range $router := dig "status" "ingress" list . }}
      {{- range .conditions }}
        {{- if and (eq .type "Admitted") (eq .status "True") (not $hosts) }}{{ $hosts = list $router.host }}{{ end }}
      {{- end }}
    {{- end }}
  {{- else }}
    {{- if .Values.server.ingress.enabled }}
      {{- $ingress := lookup "networking.k8s.io/v1" "Ingress" .Release.Namespace (include "argocd.name" (list . "server")) }}
      {{- range dig "status" "loadBalancer" "ingress" list $ingress }}{{ $hosts = append $hosts (.hostname | default .ip) }}{{ end }}
    {{- end }}
  {{- end }}
  {{- compact $hosts | join ", " }}
{{- end }}
