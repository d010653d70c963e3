{{- with $dex := include "argocd.dex" . | fromJson }}
{{- $name := include "argocd.name" (list $ "dex-server") }}
apiVersion: apps/v1
kind: Deployment
{{ include "argocd.metadata" (dict "root" $ "name" $name "component" "dex-server") }}
spec:
  {{- include "argocd.pods" (dict
    "root" $ "name" $name "user" 1001 "options" $dex "pod" (include "argocd.dex.pod" $)
    "image" (include "argocd.image" (list $ "dex" $dex.image $dex.version))) | nindent 2 }}
{{- if $dex.openShiftOAuth }}
{{- $annotations := dict "kubernetes.io/service-account.name" (include "argocd.name" (list $ "argocd-dex-server")) }}
{{- if $dex.enableSATokenRenewal }}{{ $_ := set $annotations "opwright.dev/renew-after-seconds" "3600" }}{{ end }}
---
# Kubernetes fills in the token, which is Dex's client secret at OpenShift's OAuth server.
apiVersion: v1
kind: Secret
{{ include "argocd.metadata" (dict "root" $ "suffix" "dex-server-token" "annotations" $annotations) }}
type: kubernetes.io/service-account-token
{{- end }}
{{- end }}

{{- define "argocd.dex.pod" }}
{{- $own := dict "mounts" (list (dict "name" "static-files" "mountPath" "/shared") (dict "name" "dexconfig" "mountPath" "/tmp")) }}
{{- include "argocd.extend" (list $own "mounts" "mountPath" (include "argocd.dex" . | fromJson).volumeMounts) }}
serviceAccountName: {{ include "argocd.name" (list . "argocd-dex-server") | toJson }}
initContainers:
  - name: copyutil
    image: {{ include "argocd.componentImage" (list . dict) | toJson }}
    command: [cp, -f, /usr/local/bin/argocd, /shared/argocd-dex]
    volumeMounts: {{ toJson $own.mounts }}
containers:
  - name: dex
    command: [/shared/argocd-dex, rundex]
    ports: [{name: http, containerPort: 5556}, {name: grpc, containerPort: 5557}, {name: metrics, containerPort: 5558}]
    livenessProbe: {httpGet: {path: /healthz/live, port: 5558}, initialDelaySeconds: 60, periodSeconds: 30}
    volumeMounts: {{ toJson $own.mounts }}
volumes:
  - {name: static-files, emptyDir: {}}
  - {name: dexconfig, emptyDir: {}}
{{- end }}
