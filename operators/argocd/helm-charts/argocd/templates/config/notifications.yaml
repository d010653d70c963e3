{{- /* argocd-notifications-cm follows the NotificationsConfiguration. Without that API it is a seed. */}}
{{- if and .Values.notifications.enabled (include "argocd.hasNotificationsConfiguration" .) }}
{{- $live := lookup "argoproj.io/v1alpha1" "NotificationsConfiguration" .Release.Namespace "default-notifications-configuration" }}
{{- $configuration := .Files.Get "files/notifications.yaml" | fromYaml }}
{{- if $live }}{{ $configuration = $live.spec | default dict }}{{ end }}
apiVersion: v1
kind: ConfigMap
{{ include "argocd.metadata" (dict "root" . "name" "argocd-notifications-cm") }}
data: {{ include "argocd.notificationsData" $configuration }}
{{- end }}

{{- define "argocd.hasNotificationsConfiguration" }}
  {{- if .Capabilities.APIVersions.Has "argoproj.io/v1alpha1/NotificationsConfiguration" }}true{{ end }}
{{- end }}

{{- define "argocd.notificationsData" }}
  {{- $data := dict }}
  {{- range list .triggers .templates .services .subscriptions }}
    {{- range $key, $value := . }}{{ $_ := set $data $key $value }}{{ end }}
  {{- end }}
  {{- with .context }}{{ $_ := set $data "context" (toYaml .) }}{{ end }}
  {{- toJson $data }}
{{- end }}
