{{- /* Objects that are created once, and then belong to Argo CD and its users. */}}
{{- $hosts := .Values.initialSSHKnownHosts }}
{{- $public := empty $hosts.excludedefaulthosts | ternary (.Files.Get "files/ssh_known_hosts") "" }}
apiVersion: v1
kind: ConfigMap
{{ include "argocd.metadata" (dict "root" . "name" "argocd-ssh-known-hosts-cm") }}
data:
  ssh_known_hosts: {{ print $public ($hosts.keys | default "") | toJson }}
---
apiVersion: v1
kind: ConfigMap
{{ include "argocd.metadata" (dict "root" . "name" "argocd-tls-certs-cm") }}
{{- with .Values.tls.initialCerts }}
data: {{ toJson . }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
{{ include "argocd.metadata" (dict "root" . "name" "argocd-gpg-keys-cm") }}
{{- if .Values.notifications.enabled }}
---
apiVersion: v1
kind: Secret
{{ include "argocd.metadata" (dict "root" . "name" "argocd-notifications-secret") }}
---
{{- $stock := .Files.Get "files/notifications.yaml" | fromYaml }}
{{- if include "argocd.hasNotificationsConfiguration" . }}
apiVersion: argoproj.io/v1alpha1
kind: NotificationsConfiguration
{{ include "argocd.metadata" (dict "root" . "name" "default-notifications-configuration") }}
spec: {{ toJson $stock }}
{{- else }}
apiVersion: v1
kind: ConfigMap
{{ include "argocd.metadata" (dict "root" . "name" "argocd-notifications-cm") }}
data: {{ include "argocd.notificationsData" $stock }}
{{- end }}
{{- end }}
