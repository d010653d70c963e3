{{- /* Who may do what in Argo CD. A key that the spec leaves out starts at its default and may then be edited. */}}
{{- $rbac := .Values.rbac }}
{{- $data := dict "policy.csv" "" "policy.default" "role:readonly" "scopes" "[groups]" }}
{{- $editable := keys $data | sortAlpha }}
{{- range $key, $value := dict
  "policy.csv" $rbac.policy "policy.default" $rbac.defaultPolicy "scopes" $rbac.scopes "policy.matchMode" $rbac.policyMatcherMode }}
  {{- if kindIs "string" $value }}
    {{- $_ := set $data $key $value }}
    {{- $editable = without $editable $key }}
  {{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
{{ include "argocd.metadata" (dict "root" . "name" "argocd-rbac-cm" "annotations" (dict "opwright.dev/generate-once" (join "," $editable))) }}
data: {{ toJson $data }}
