{{- /*
The Secret that tells Argo CD which namespaces of this cluster it may use. One that a user made is updated instead.
The annotation lists the namespaces that we added, so that those which users added stay.
*/}}
{{- $live := (include "argocd.clusters" . | fromJson).local | default dict }}
{{- $name := dig "metadata" "name" (include "argocd.localClusterName" .) $live }}
{{- $data := dict }}
{{- $annotations := dict }}
{{- if not (include "argocd.isClusterScoped" .) }}
  {{- $managed := include "argocd.managedNamespaces" . | fromJsonArray }}
  {{- $added := dig "metadata" "annotations" "opwright.dev/added-namespaces" (join "," $managed) $live | splitList "," }}
  {{- $theirs := dig "data" "namespaces" "" $live | b64dec | nospace | splitList "," | compact }}
  {{- range $added }}{{ $theirs = without $theirs . }}{{ end }}
  {{- range $theirs }}{{ $managed = without $managed . }}{{ end }}
  {{- $_ := set $data "namespaces" (concat $theirs $managed | sortAlpha | join "," | b64enc) }}
  {{- $_ := set $annotations "opwright.dev/added-namespaces" (join "," $managed) }}
{{- end }}
{{- if eq $name (include "argocd.localClusterName" .) }}
{{- $_ := set $data "name" (b64enc "in-cluster") }}
{{- $_ := set $data "server" (b64enc "https://kubernetes.default.svc") }}
{{- $_ := set $data "config" (b64enc `{"tlsClientConfig":{"insecure":false}}`) }}
apiVersion: v1
kind: Secret
{{ include "argocd.metadata" (dict "root" . "name" $name "annotations" $annotations "labels" (dict "argocd.argoproj.io/secret-type" "cluster")) }}
data: {{ toJson $data }}
{{- else if $data }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ toJson $name }}
  annotations: {{ toJson $annotations }}
data: {{ toJson $data }}
{{- end }}
