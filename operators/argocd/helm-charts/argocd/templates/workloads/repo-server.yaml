{{- if include "argocd.runsRepo" . }}
{{- $repo := .Values.repo }}
{{- $name := include "argocd.name" (list . "repo-server") }}
{{- $image := include "argocd.componentImage" (list . $repo) }}
{{- $options := pick $repo "resources" "env" "labels" "annotations" "volumes" "volumeMounts" "initContainers" }}
{{- $sidecars := deepCopy ($repo.sidecarContainers | default list) }}
{{- range $sidecar := $sidecars }}
  {{- $_ := set $sidecar "image" ($sidecar.image | default $image) }}
  {{- if and $repo.systemCATrust (eq $sidecar.image $image) }}
    {{- include "argocd.extend" (list $sidecar "volumeMounts" "mountPath" (include "argocd.trust.mounts" true | fromYamlArray)) }}
  {{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
{{ include "argocd.metadata" (dict "root" . "name" $name "component" "repo-server") }}
spec:
  {{ include "argocd.replicas" $repo.replicas }}
  {{- include "argocd.pods" (dict
    "root" . "name" $name "image" $image "options" (set $options "sidecarContainers" $sidecars) "pod" (include "argocd.repo.pod" .)
    "restartOn" (print (include "argocd.sharedCredentials" .) (include "argocd.trust.content" .))) | nindent 2 }}
{{- end }}

{{- define "argocd.repo.pod" }}
{{- $repo := .Values.repo }}
{{- $command := concat (list "uid_entrypoint.sh" "argocd-repo-server")
  (include "argocd.flags.redis" (list . "reposerver") | fromJsonArray)
  (include "argocd.flags.log" (list $repo.logLevel $repo.logFormat) | fromJsonArray) }}
{{- with $repo.serviceaccount }}
serviceAccountName: {{ toJson . }}
{{- end }}
automountServiceAccountToken: {{ $repo.mountsatoken | default false }}
initContainers:
  - name: copyutil
    command: [cp, -f, /usr/local/bin/argocd-cmp-server, /var/run/argocd/argocd-cmp-server]
    volumeMounts: [{name: var-files, mountPath: /var/run/argocd}]
  {{- if $repo.systemCATrust }}
  {{- include "argocd.trust.container" . | nindent 2 }}
  {{- end }}
containers:
  - name: argocd-repo-server
    command: {{ include "argocd.command" (list $command $repo.extraRepoCommandArgs) }}
    env:
      {{- if not (kindIs "invalid" $repo.execTimeout) }}
      - {name: ARGOCD_EXEC_TIMEOUT, value: {{ int $repo.execTimeout }}s}
      {{- end }}
      {{- include "argocd.env.redisClient" . | nindent 6 }}
    ports: [{name: server, containerPort: 8081}, {name: metrics, containerPort: 8084}]
    livenessProbe: {tcpSocket: {port: 8081}, initialDelaySeconds: 5, periodSeconds: 10}
    readinessProbe: {tcpSocket: {port: 8081}, initialDelaySeconds: 5, periodSeconds: 10}
    volumeMounts:
      {{- include "argocd.mounts.git" . | nindent 6 }}
      {{- include "argocd.mounts.gpg" . | nindent 6 }}
      {{- include "argocd.mounts.tls" "reposerver" | nindent 6 }}
      - {name: plugins, mountPath: /home/argocd/cmp-server/plugins}
      - {name: tmp, mountPath: /tmp}
      {{- include "argocd.mounts.redisClient" . | nindent 6 }}
      {{- if $repo.systemCATrust }}
      {{- include "argocd.trust.mounts" true | nindent 6 }}
      {{- end }}
volumes:
  {{- include "argocd.volumes.git" . | nindent 2 }}
  {{- include "argocd.volumes.gpg" . | nindent 2 }}
  {{- include "argocd.volumes.tls" . | nindent 2 }}
  - {name: var-files, emptyDir: {}}
  - {name: plugins, emptyDir: {}}
  - {name: tmp, emptyDir: {}}
  {{- include "argocd.volumes.redisClient" . | nindent 2 }}
  {{- if $repo.systemCATrust }}
  {{- include "argocd.trust.volumes" . | nindent 2 }}
  {{- end }}
{{- end }}
