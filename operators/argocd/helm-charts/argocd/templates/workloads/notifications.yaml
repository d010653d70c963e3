{{- if .Values.notifications.enabled }}
{{- $notifications := .Values.notifications }}
{{- $name := include "argocd.name" (list . "notifications-controller") }}
apiVersion: apps/v1
kind: Deployment
{{ include "argocd.metadata" (dict "root" . "name" $name "component" "controller") }}
spec:
  # Two at once would send each message twice.
  replicas: {{ eq (toString $notifications.replicas) "0" | ternary 0 1 }}
  strategy: {type: Recreate}
  {{- include "argocd.pods" (dict
    "root" . "name" $name "options" (pick $notifications "resources" "env") "pod" (include "argocd.notifications.pod" .)
    "image" (include "argocd.componentImage" (list . $notifications))) | nindent 2 }}
{{- end }}

{{- define "argocd.notifications.pod" }}
{{- $notifications := .Values.notifications }}
{{- $command := concat (list "argocd-notifications")
  (include "argocd.flags.log" (list $notifications.logLevel ($notifications.logFormat | default $notifications.logformat)) | fromJsonArray)
  (include "argocd.flags.repo" (list . "--argocd-repo-server") | fromJsonArray) }}
{{- with include "argocd.sourceNamespacesAmong" (list . $notifications.sourceNamespaces) | fromJsonArray }}
  {{- $command = concat $command (list "--application-namespaces" (join "," .) "--self-service-notification-enabled") }}
{{- end }}
serviceAccountName: {{ include "argocd.name" (list . "argocd-notifications-controller") | toJson }}
containers:
  - name: argocd-notifications-controller
    command: {{ toJson $command }}
    workingDir: /app
    ports: [{name: metrics, containerPort: 9001}]
    livenessProbe: {tcpSocket: {port: 9001}}
    volumeMounts:
      - {name: tls-certs, mountPath: /app/config/tls}
      - {name: argocd-repo-server-tls, mountPath: /app/config/reposerver/tls}
volumes:
  - {name: tls-certs, configMap: {name: argocd-tls-certs-cm}}
  - {name: argocd-repo-server-tls, secret: {secretName: argocd-repo-server-tls, optional: true}}
{{- end }}
