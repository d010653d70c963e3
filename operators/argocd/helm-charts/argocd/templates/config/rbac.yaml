{{- /*
Who may do what in Argo CD. A key that the spec leaves out starts at its default and may then be edited. It returns to
that default when it leaves the spec, as its source then changes.
*/}}
{{- $rbac := .Values.rbac }}
{{- $data := dict "policy.csv" "" "policy.default" "role:readonly" "scopes" "[groups]" }}
{{- $editable := keys $data | sortAlpha }}
{{- $sources := dict }}
{{- range $editable }}{{ $_ := set $sources . "default" }}{{ end }}
{{- range $key, $value := dict
  "policy.csv" $rbac.policy "policy.default" $rbac.defaultPolicy "scopes" $rbac.scopes "policy.matchMode" $rbac.policyMatcherMode }}
  {{- if kindIs "string" $value }}
    {{- $_ := set $data $key $value }}
    {{- $_ := set $sources $key "spec" }}
    {{- $editable = without $editable $key }}
  {{- end }}
{{- end }}
{{- range include "argocd.leftoverGrants" . | fromJsonArray }}
  {{- $editable = without $editable . }}
{{- end }}
{{- $annotations := dict "opwright.dev/generate-once" (join "," $editable) "opwright.dev/generated-from" (toJson $sources) }}
apiVersion: v1
kind: ConfigMap
{{ include "argocd.metadata" (dict "root" . "name" "argocd-rbac-cm" "annotations" $annotations) }}
data: {{ toJson $data }}

{{/*
The keys that grant something in a ConfigMap which this chart wrote before it noted their sources, as JSON. What no
other field manager has written there can only have come from a spec.
*/}}
{{- define "argocd.leftoverGrants" }}
  {{- $live := lookup "v1" "ConfigMap" .Release.Namespace "argocd-rbac-cm" }}
  {{- $annotations := dig "metadata" "annotations" dict $live }}
  {{- $keys := list }}
  {{- if and (hasKey $annotations "opwright.dev/generate-once") (not (hasKey $annotations "opwright.dev/generated-from")) }}
    {{- if dig "data" "policy.csv" "" $live }}{{ $keys = append $keys "policy.csv" }}{{ end }}
    {{- if eq (dig "data" "policy.default" "" $live) "role:admin" }}{{ $keys = append $keys "policy.default" }}{{ end }}
    {{- range $entry := $live.metadata.managedFields }}
      {{- if not (hasPrefix "opwright" $entry.manager) }}
        {{- range keys (dig "fieldsV1" "f:data" dict $entry) }}{{ $keys = without $keys (trimPrefix "f:" .) }}{{ end }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- toJson $keys }}
{{- end }}
