{{- /* Rights in the whole cluster, for instances that the administrator has granted them. */}}
{{- if include "argocd.isClusterScoped" . }}
{{- if and .Values.aggregatedClusterRoles .Values.defaultClusterScopedRoleDisabled }}
  {{- fail "spec.aggregatedClusterRoles and spec.defaultClusterScopedRoleDisabled cannot both be true" }}
{{- end }}
{{- if not .Values.defaultClusterScopedRoleDisabled }}

{{- $controller := dict "root" . "role" "argocd-application-controller" "account" "argocd-application-controller" }}
{{- if and .Values.controller.enabled .Values.aggregatedClusterRoles }}
  {{- $part := dict "argocd/aggregate-to-controller" "true" }}
  {{- include "argocd.clusterRole" (set $controller "gathers" "argocd/aggregate-to-controller") }}
  {{- include "argocd.clusterRole" (dict "root" . "role" "argocd-application-controller-admin" "labels" $part "gathers" "argocd/aggregate-to-admin") }}
  {{- include "argocd.clusterRole" (dict "root" . "role" "argocd-application-controller-view" "labels" $part "rules" (include "argocd.rules.viewCluster" .)) }}
{{- else if .Values.controller.enabled }}
  {{- include "argocd.clusterRole" (set $controller "rules" (include "argocd.rules.controller" .)) }}
{{- end }}
{{- if .Values.server.enabled }}
  {{- include "argocd.clusterRole" (dict "root" . "role" "argocd-server" "account" "argocd-server" "rules" (include "argocd.rules.serverInCluster" .)) }}
{{- end }}
{{- if include "argocd.runsApplicationSet" . }}
  {{- include "argocd.clusterRole" (dict "root" . "role" "argocd-applicationset-controller" "account" "applicationset-controller"
    "rules" (include "argocd.rules.applicationSet" .)) }}
{{- end }}
{{- if .Values.notifications.enabled }}
  {{- include "argocd.clusterRole" (dict "root" . "role" "argocd-notifications-controller" "account" "argocd-notifications-controller"
    "rules" (include "argocd.rules.notificationsInCluster" .)) }}
{{- end }}

{{- end }}
{{- end }}

{{- define "argocd.rules.viewCluster" }}
- {apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}
- {nonResourceURLs: ["*"], verbs: [get, list]}
{{- end }}

{{/* Takes `root`, `role`, and `rules` or the label that it `gathers`. With `account` it is bound too. */}}
{{- define "argocd.clusterRole" }}
{{- $release := .root.Release }}
{{- $name := printf "%s-%s-%s" $release.Name $release.Namespace .role }}
{{- $metadata := include "argocd.metadata" (dict "root" .root "name" $name "labels" .labels
  "annotations" (dict "argocds.argoproj.io/name" $release.Name "argocds.argoproj.io/namespace" $release.Namespace)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ $metadata }}
{{- if .gathers }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {{ dict .gathers "true" "app.kubernetes.io/managed-by" $release.Name | toJson }}
{{- else }}
rules: {{- .rules | nindent 2 }}
{{- end }}
{{- if .account }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ toJson $name }}}
subjects: {{- include "argocd.subjects" (dict "root" .root "accounts" (list .account)) }}
{{- end }}
{{- end }}
