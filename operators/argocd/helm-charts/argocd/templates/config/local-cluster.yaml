{{- /*
The Secret that tells Argo CD which namespaces of this cluster it may use. One that a user made is updated instead.
The annotation lists the namespaces that we added, so that those which users added stay.
*/}}
{{- $live := (include "argocd.clusters" . | fromJson).local | default dict }}
{{- $name := dig "metadata" "name" (include "argocd.localClusterName" .) $live }}
{{- $data := dict }}
{{- $annotations := dict }}
{{- $isClusterScoped := include "argocd.isClusterScoped" . }}
{{- $isTheUsers := ne $name (include "argocd.localClusterName" .) }}
{{- /* Letting go of a user's list when the instance becomes cluster-scoped would remove it, and open every namespace. */}}
{{- if or (not $isClusterScoped) (and $isTheUsers (hasKey (dig "metadata" "annotations" dict $live) "opwright.dev/added-namespaces")) }}
  {{- $managed := empty $isClusterScoped | ternary (include "argocd.managedNamespaces" . | fromJsonArray) list }}
  {{- $added := dig "metadata" "annotations" "opwright.dev/added-namespaces" (join "," $managed) $live | splitList "," }}
  {{- $theirs := dig "data" "namespaces" "" $live | b64dec | nospace | splitList "," | compact }}
  {{- range $added }}{{ $theirs = without $theirs . }}{{ end }}
  {{- range $theirs }}{{ $managed = without $managed . }}{{ end }}
  {{- with concat $theirs $managed }}{{ $_ := set $data "namespaces" (sortAlpha . | join "," | b64enc) }}{{ end }}
  {{- $_ := set $annotations "opwright.dev/added-namespaces" (join "," $managed) }}
{{- end }}
{{- if not $isTheUsers }}
{{- $_ := set $data "name" (b64enc "in-cluster") }}
{{- $_ := set $data "server" (b64enc "https://kubernetes.default.svc") }}
{{- $_ := set $data "config" (b64enc `{"tlsClientConfig":{"insecure":false}}`) }}
apiVersion: v1
kind: Secret
{{ include "argocd.metadata" (dict "root" . "name" $name "annotations" $annotations "labels" (dict "argocd.argoproj.io/secret-type" "cluster")) }}
data: {{ toJson $data }}
{{- else if $data }}
{{- /* A repair would bring back a namespace that the user has taken off the list. So only a render writes it. */}}
{{- $writes := get (dig "metadata" "annotations" "opwright.dev/generated-from" "" $live | fromJson) "namespaces" | int }}
{{- if ne $data.namespaces (dig "data" "namespaces" "" $live) }}{{ $writes = add1 $writes }}{{ end }}
{{- $_ := set $annotations "opwright.dev/generated-from" (dict "namespaces" $writes | toJson) }}
{{- if hasKey (dig "metadata" "annotations" dict $live) "opwright.dev/generated-from" }}
  {{- $_ := set $annotations "opwright.dev/generate-once" "namespaces" }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ toJson $name }}
  annotations: {{ toJson $annotations }}
data: {{ toJson $data }}
{{- end }}
