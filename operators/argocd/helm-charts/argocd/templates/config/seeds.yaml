{{- /* Objects that are created once, and then belong to Argo CD and its users. */}}
{{- $revised := include "argocd.revisedTrust" . | fromJson }}
{{- if not (hasKey $revised "argocd-ssh-known-hosts-cm") }}
apiVersion: v1
kind: ConfigMap
{{ include "argocd.metadata" (dict "root" . "name" "argocd-ssh-known-hosts-cm") }}
data:
  ssh_known_hosts: {{ include "argocd.knownHosts" . | toJson }}
{{- end }}
{{- if not (hasKey $revised "argocd-tls-certs-cm") }}
---
apiVersion: v1
kind: ConfigMap
{{ include "argocd.metadata" (dict "root" . "name" "argocd-tls-certs-cm") }}
{{- with .Values.tls.initialCerts }}
data: {{ toJson . }}
{{- end }}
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
