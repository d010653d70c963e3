{{- if .Values.server.enabled }}
{{- $server := .Values.server }}
{{- $name := include "argocd.name" (list . "server") }}
{{- $options := pick $server "resources" "env" "labels" "annotations" "volumes" "volumeMounts" "initContainers" "sidecarContainers" }}
{{- if and $server.autoscale.enabled (not $server.resources) }}
  {{- /* An autoscaler measures use against the request. */}}
  {{- $_ := set $options "resources" (dict "requests" (dict "cpu" "250m" "memory" "64Mi") "limits" (dict "cpu" "1" "memory" "128Mi")) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
{{ include "argocd.metadata" (dict "root" . "name" $name "component" "server") }}
spec:
  {{ include "argocd.server.replicas" . }}
  {{- include "argocd.pods" (dict
    "root" . "name" $name "options" $options "pod" (include "argocd.server.pod" .)
    "image" (include "argocd.componentImage" (list . dict))
    "restartOn" (print (include "argocd.sharedCredentials" .) (empty .Values.webTerminalEnabled | ternary "" "terminal"))) | nindent 2 }}
{{- if $server.autoscale.enabled }}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
{{ include "argocd.metadata" (dict "root" . "name" $name) }}
{{- $target := dict "apiVersion" "apps/v1" "kind" "Deployment" "name" $name }}
{{- $scaling := $server.autoscale.hpa | default (dict "minReplicas" 1 "maxReplicas" 3 "targetCPUUtilizationPercentage" 50) }}
spec: {{ merge (deepCopy $scaling) (dict "scaleTargetRef" $target) | toJson }}
{{- end }}
{{- end }}

{{- define "argocd.server.replicas" }}
  {{- if not .Values.server.autoscale.enabled }}{{ include "argocd.replicas" .Values.server.replicas }}{{ end }}
{{- end }}

{{- define "argocd.server.pod" }}
{{- $server := .Values.server }}
{{- $command := list "argocd-server" }}
{{- if $server.insecure }}{{ $command = append $command "--insecure" }}{{ end }}
{{- if .Values.repo.verifytls }}{{ $command = append $command "--repo-server-strict-tls" }}{{ end }}
{{- $command = concat $command
  (list "--staticassets" "/shared/app" "--dex-server" (print "https://" (include "argocd.address" (list . "dex-server" 5556))))
  (include "argocd.flags.repo" (list . "--repo-server") | fromJsonArray)
  (include "argocd.flags.redis" (list . "server") | fromJsonArray)
  (include "argocd.flags.log" (list $server.logLevel $server.logFormat) | fromJsonArray)
  (include "argocd.flags.sourceNamespaces" . | fromJsonArray) }}
serviceAccountName: {{ include "argocd.name" (list . "argocd-server") | toJson }}
{{- if $server.enableRolloutsUI }}
initContainers:
  - name: rollout-extension
    image: {{ include "argocd.image" (list . "extension" "" "") | toJson }}
    {{- if not (include "argocd.onOpenShift" .) }}
    securityContext: {runAsUser: 999}
    {{- end }}
    {{- /* The stock installer and its mirrors need the address. Any other image knows where its extension is. */}}
    {{- if regexMatch "(^|/)argocd-extension-installer([:@][^/]*)?$" (include "argocd.image" (list . "extension" "" "")) }}
    env:
      - {name: EXTENSION_URL, value: "https://github.com/argoproj-labs/rollout-extension/releases/download/v0.3.6/extension.tar"}
    {{- end }}
    volumeMounts:
      - {name: rollout-extensions, mountPath: /tmp/extensions/}
      - {name: tmp, mountPath: /tmp}
{{- end }}
containers:
  - name: argocd-server
    command: {{ include "argocd.command" (list $command $server.extraCommandArgs) }}
    env:
      {{- if include "argocd.server.replicas" . }}
      - {name: ARGOCD_API_SERVER_REPLICAS, value: "{{ int $server.replicas }}"}
      {{- end }}
      {{- include "argocd.env.redisClient" . | nindent 6 }}
    ports: [{containerPort: 8080}, {containerPort: 8083}]
    livenessProbe: {httpGet: {path: /healthz, port: 8080}, initialDelaySeconds: 3, periodSeconds: 30}
    readinessProbe: {httpGet: {path: /healthz, port: 8080}, initialDelaySeconds: 3, periodSeconds: 30}
    volumeMounts:
      {{- include "argocd.mounts.git" . | nindent 6 }}
      {{- include "argocd.mounts.tls" "server" | nindent 6 }}
      - {name: plugins-home, mountPath: /home/argocd}
      - {name: argocd-cmd-params-cm, mountPath: /home/argocd/params}
      - {name: tmp, mountPath: /tmp}
      {{- include "argocd.mounts.redisClient" . | nindent 6 }}
      {{- if $server.enableRolloutsUI }}
      - {name: rollout-extensions, mountPath: /tmp/extensions/}
      {{- end }}
volumes:
  {{- include "argocd.volumes.git" . | nindent 2 }}
  {{- include "argocd.volumes.tls" . | nindent 2 }}
  - {name: plugins-home, emptyDir: {}}
  - name: argocd-cmd-params-cm
    configMap:
      name: argocd-cmd-params-cm
      optional: true
      items: [{key: server.profile.enabled, path: profiler.enabled}]
  - {name: tmp, emptyDir: {}}
  {{- include "argocd.volumes.redisClient" . | nindent 2 }}
  {{- if $server.enableRolloutsUI }}
  - {name: rollout-extensions, emptyDir: {}}
  {{- end }}
{{- end }}
