{{- /* An instance that would be emptier or more open than its spec asks is not started. One that runs is not stopped. */}}
{{- if not .Release.IsUpgrade }}
  {{- with include "argocd.reasonToWait" . }}{{ fail . }}{{ end }}
{{- end }}

{{/* Only a cluster gives the namespace a UID, so a preview shows the objects all the same. */}}
{{- define "argocd.reasonToWait" }}
  {{- $omissions := include "argocd.omissions" . | splitList "\n" | compact }}
  {{- if and $omissions (not (include "argocd.hasWorkload" .)) ((lookup "v1" "Namespace" "" .Release.Namespace).metadata).uid -}}
    the instance is not started, as it would be emptier or more open than was asked: {{ join "; " $omissions }}. Remove that from the spec to start without it
  {{- end }}
{{- end }}

{{/* The workloads tell of a running instance even after a take-over, or when its record is lost. */}}
{{- define "argocd.hasWorkload" }}
  {{- $workloads := list (lookup "apps/v1" "StatefulSet" .Release.Namespace (include "argocd.controllerName" .)) }}
  {{- range list "server" "repo-server" "redis" "redis-ha-haproxy" "applicationset-controller" "notifications-controller" }}
    {{- $workloads = append $workloads (lookup "apps/v1" "Deployment" $.Release.Namespace (include "argocd.name" (list $ .))) }}
  {{- end }}
  {{- range compact $workloads }}
    {{- if not .metadata.deletionTimestamp }}true{{ end }}
  {{- end }}
{{- end }}

{{/* The content and the restrictions that the spec asks for and the instance lacks, one to a line. */}}
{{- define "argocd.omissions" }}
{{- $spec := .Values }}
{{- if and $spec.import (include "argocd.mayImport" .) (not (include "argocd.exportToImport" . | fromJson)) }}
spec.import names the ArgoCDExport {{ toJson $spec.import.name }}, which does not exist
{{- end }}

{{- range $field, $set := dict
  "configManagementPlugins" $spec.configManagementPlugins
  "initialRepositories" $spec.initialRepositories
  "repositoryCredentials" $spec.repositoryCredentials
  "resourceCustomizations" $spec.resourceCustomizations }}
{{- if $set }}
spec.{{ $field }} is deprecated, and has no effect
{{- end }}
{{- end }}

{{- $dex := include "argocd.dex" . | fromJson }}
{{- $hasOwnConnectors := and $dex.openShiftOAuth (hasKey ($dex.config | default "" | fromYaml) "connectors") }}
{{- $isLimited := and $dex.openShiftOAuth $dex.groups (not $hasOwnConnectors) }}
{{- if and $dex (or ($spec.dex).groups (($spec.sso).dex).groups) (not $isLimited) }}
Dex's groups have no effect, as they only limit the connector that openShiftOAuth makes from the same settings
{{- end }}

{{- if and (include "argocd.runsRedis" .) $spec.redis.autotls (not (include "argocd.redisTLSChecksum" .)) }}
{{- if not (and (eq $spec.redis.autotls "openshift") (include "argocd.hasRoutes" .)) }}
spec.redis.autotls has no effect, as only OpenShift issues a certificate, so Redis has no TLS until the Secret argocd-operator-redis-tls exists
{{- end }}
{{- end }}

{{- $restricts := `\.(tls\.(minversion|ciphers)|strict\.tls|policy|policy\.override|x\.frame\.options|listen\.address|allowed\..*|enable\.(scm\.providers|git\.submodule))$` }}
{{- $variables := list $spec.server.env $spec.repo.env $spec.controller.env ($spec.applicationSet).env $spec.notifications.env $dex.env | toJson }}
{{- range $key, $_ := $spec.cmdParams }}
{{- if and (regexMatch $restricts $key) (not (contains (toJson $key) $variables)) }}
{{ toJson $key }} of spec.cmdParams has no effect, as no component's env refers to it
{{- end }}
{{- end }}
{{- end }}
