{{- /* Each component's service account, with its rights in the instance's namespace and in the managed ones. */}}
{{- $accounts := dict "argocd-redis-ha" (dict "rules" (include "argocd.rules.redisHA" .)) }}
{{- $managed := include "argocd.managedNamespaces" . | fromJsonArray }}
{{- if .Values.controller.enabled }}
  {{- $_ := set $accounts "argocd-application-controller" (dict
    "rules" (include "argocd.rules.controller" .) "namespaces" $managed "clusterRole" .Values.settings.controllerClusterRole) }}
{{- end }}
{{- if .Values.server.enabled }}
  {{- $_ := set $accounts "argocd-server" (dict
    "rules" (include "argocd.rules.server" .) "namespaces" $managed "clusterRole" .Values.settings.serverClusterRole) }}
{{- end }}
{{- if .Values.redis.enabled }}
  {{- $_ := set $accounts "argocd-redis" (dict "rules" (include "argocd.rules.redis" .)) }}
{{- end }}
{{- with include "argocd.dex" . | fromJson }}
  {{- $dex := dict "rules" (include "argocd.rules.dex" $) }}
  {{- if .openShiftOAuth }}
    {{- $_ := set $dex "annotations" (dict "serviceaccounts.openshift.io/oauth-redirecturi.argocd" (include "argocd.dexRedirect" $)) }}
  {{- end }}
  {{- $_ := set $accounts "argocd-dex-server" $dex }}
{{- end }}
{{- if include "argocd.runsApplicationSet" . }}
  {{- $_ := set $accounts "applicationset-controller" (dict "rules" (include "argocd.rules.applicationSet" .)) }}
{{- end }}
{{- if .Values.notifications.enabled }}
  {{- $_ := set $accounts "argocd-notifications-controller" (dict "rules" (include "argocd.rules.notifications" .)) }}
{{- end }}

{{- range $suffix, $account := $accounts }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "argocd.metadata" (dict "root" $ "suffix" $suffix "annotations" $account.annotations) }}
{{- range $account.namespaces | default (list $.Release.Namespace) }}
{{- include "argocd.grant" (dict
  "root" $ "suffix" $suffix "namespace" . "accounts" (list $suffix) "rules" $account.rules "clusterRole" $account.clusterRole) }}
{{- end }}
{{- end }}
