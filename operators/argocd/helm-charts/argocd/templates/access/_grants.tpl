{{/*
A Role and its binding. Takes what "argocd.metadata" does, `accounts` (suffixes) and `rules` (YAML). With `clusterRole`,
that role is bound and none is made.
*/}}
{{- define "argocd.grant" }}
{{- $name := .name | default (include "argocd.name" (list .root (.suffix | default ""))) }}
{{- if not .clusterRole }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "argocd.metadata" . }}
rules: {{- .rules | nindent 2 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "argocd.metadata" (set (omit . "name") "name" (.bindingName | default $name)) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ empty .clusterRole | ternary "Role" "ClusterRole" }}
  name: {{ .clusterRole | default $name | toJson }}
subjects: {{- include "argocd.subjects" . }}
{{- end }}

{{- define "argocd.subjects" }}
  {{- range .accounts }}
  - kind: ServiceAccount
    name: {{ include "argocd.name" (list $.root .) | toJson }}
    namespace: {{ toJson $.root.Release.Namespace }}
  {{- end }}
{{- end }}
