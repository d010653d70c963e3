{{/* Each prints "true" or nothing. */}}

{{- define "argocd.onOpenShift" }}
  {{- if .Capabilities.APIVersions.Has "config.openshift.io/v1" }}true{{ end }}
{{- end }}

{{- define "argocd.hasRoutes" }}
  {{- if .Capabilities.APIVersions.Has "route.openshift.io/v1" }}true{{ end }}
{{- end }}

{{- define "argocd.hasMonitoring" }}
  {{- if .Capabilities.APIVersions.Has "monitoring.coreos.com/v1" }}true{{ end }}
{{- end }}

{{- define "argocd.isClusterScoped" }}
  {{- $granted := .Values.settings.clusterConfigNamespaces | default "" | nospace | splitList "," }}
  {{- if or (has "*" $granted) (has .Release.Namespace $granted) }}true{{ end }}
{{- end }}

{{- define "argocd.runsRepo" }}
  {{- if and .Values.repo.enabled (not .Values.repo.remote) }}true{{ end }}
{{- end }}

{{- define "argocd.runsRedis" }}
  {{- if and .Values.redis.enabled (not .Values.redis.remote) }}true{{ end }}
{{- end }}

{{- define "argocd.runsRedisHA" }}
  {{- if and (include "argocd.runsRedis" .) .Values.ha.enabled }}true{{ end }}
{{- end }}

{{- define "argocd.runsApplicationSet" }}
  {{- if kindIs "map" .Values.applicationSet }}
    {{- if ne (toString .Values.applicationSet.enabled) "false" }}true{{ end }}
  {{- end }}
{{- end }}

{{- define "argocd.runsDex" }}
  {{- if include "argocd.dex" . | fromJson }}true{{ end }}
{{- end }}
