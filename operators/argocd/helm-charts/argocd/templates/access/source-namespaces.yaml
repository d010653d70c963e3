{{- /* Labels and rights in the namespaces that may hold Applications. One that another instance has is left alone. */}}
{{- $home := .Release.Namespace }}
{{- $sources := include "argocd.sourceNamespaces" . | fromJsonArray }}
{{- $withSets := list }}
{{- if include "argocd.runsApplicationSet" . }}
  {{- $withSets = include "argocd.sourceNamespacesAmong" (list . .Values.applicationSet.sourceNamespaces) | fromJsonArray }}
{{- end }}
{{- $withNotifications := list }}
{{- if .Values.notifications.enabled }}
  {{- $withNotifications = include "argocd.sourceNamespacesAmong" (list . .Values.notifications.sourceNamespaces) | fromJsonArray }}
{{- end }}

{{- range and $sources (lookup "v1" "Namespace" "" "").items }}
{{- $namespace := .metadata.name }}
{{- $labels := .metadata.labels | default dict }}
{{- $holder := get $labels "argocd.argoproj.io/managed-by-cluster-argocd" | default $home }}
{{- if and (has $namespace $sources) (eq $holder $home) (not (get $labels "argocd.argoproj.io/managed-by")) }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ toJson $namespace }}
  labels:
    argocd.argoproj.io/managed-by-cluster-argocd: {{ toJson $home }}
    {{- if has $namespace $withSets }}
    argocd.argoproj.io/applicationset-managed-by-cluster-argocd: {{ toJson $home }}
    {{- end }}
    {{- if has $namespace $withNotifications }}
    argocd.argoproj.io/notifications-managed-by-cluster-argocd: {{ toJson $home }}
    {{- end }}

{{- $there := dict "root" $ "namespace" $namespace "labels" (dict "app.kubernetes.io/name" $.Release.Name) }}
{{- $role := printf "%s_%s" $.Release.Name $namespace }}
{{- include "argocd.grant" (merge (dict
  "name" $role
  "bindingName" (include "argocd.shorten" (list $role 63))
  "accounts" (list "argocd-server" "argocd-application-controller")
  "rules" (include "argocd.rules.sourceNamespace" (has $namespace $withSets))) $there) }}
{{- if has $namespace $withSets }}
{{- include "argocd.grant" (merge (dict
  "name" (printf "%s-%s-applicationset" $.Release.Name $home)
  "accounts" (list "applicationset-controller")
  "rules" (include "argocd.rules.applicationSet" $)) $there) }}
{{- end }}
{{- if has $namespace $withNotifications }}
{{- include "argocd.grant" (merge (dict
  "name" (printf "%s-%s-notifications" $.Release.Name $home)
  "accounts" (list "argocd-notifications-controller")
  "rules" (include "argocd.rules.notifications" $)) $there) }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes whether the namespace may hold ApplicationSets too. */}}
{{- define "argocd.rules.sourceNamespace" }}
- {apiGroups: [argoproj.io], resources: [applications], verbs: [create, get, list, patch, update, watch, delete]}
{{- /* The server records who changed or synced an Application as an Event beside it. */}}
- {apiGroups: [""], resources: [events], verbs: [create]}
{{- if . }}
- {apiGroups: [argoproj.io], resources: [applicationsets], verbs: [create, get, list, patch, update, watch, delete]}
{{- end }}
{{- end }}
