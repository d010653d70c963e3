{{- /* Three Redis servers, each beside a Sentinel. They know each other by the addresses of their own Services. */}}
{{- if include "argocd.runsRedisHA" . }}
{{- $redis := .Values.redis }}
{{- $name := include "argocd.name" (list . "redis-ha") }}
{{- $scripts := dict "configure.sh" (.Files.Get "files/redis-ha/configure.sh") "haproxy.cfg" (include "argocd.haproxy.config" .) }}
apiVersion: v1
kind: ConfigMap
{{ include "argocd.metadata" (dict "root" . "name" "argocd-redis-ha-configmap") }}
data: {{ toJson $scripts }}
---
apiVersion: v1
kind: ConfigMap
{{ include "argocd.metadata" (dict "root" . "name" "argocd-redis-ha-health-configmap") }}
data:
  ping.sh: {{ .Files.Get "files/redis-ha/ping.sh" | toJson }}
---
apiVersion: apps/v1
kind: StatefulSet
{{ include "argocd.metadata" (dict "root" . "name" (include "argocd.statefulSetName" (list . "redis-ha-server")) "component" "redis") }}
spec:
  serviceName: {{ toJson $name }}
  replicas: 3
  # Time for the Sentinels to find a new pod before the next one is replaced.
  minReadySeconds: 10
  {{- include "argocd.pods" (dict
    "root" . "name" $name "user" 1000 "pod" (include "argocd.redisHA.pod" .)
    "options" (set (pick $redis "labels" "annotations") "resources" .Values.ha.resources)
    "image" (include "argocd.image" (list . "redisHA" $redis.image $redis.version))
    "restartOn" (print (get $scripts "configure.sh") (include "argocd.redisCredentials" .))) | nindent 2 }}
{{- end }}

{{/* The file that Redis's certificate is checked against, or nothing without TLS. */}}
{{- define "argocd.redisHA.authority" }}
  {{- if include "argocd.redisTLSChecksum" . -}}
    /app/config/redis/tls/{{ if include "argocd.secretValue" (list . "argocd-operator-redis-tls" "ca.crt") }}ca{{ else }}tls{{ end }}.crt
  {{- end }}
{{- end }}

{{- define "argocd.redisHA.members" }}
  {{- $members := list }}
  {{- range until 3 }}{{ $members = append $members (include "argocd.name" (list $ (print "redis-ha-announce-" .))) }}{{ end }}
  {{- join " " $members }}
{{- end }}

{{- define "argocd.redisHA.pod" }}
{{- $authority := dict "name" "TLS_AUTHORITY" "value" (include "argocd.redisHA.authority" .) | toJson }}
serviceAccountName: {{ include "argocd.name" (list . "argocd-redis-ha") | toJson }}
automountServiceAccountToken: false
affinity: {{- include "argocd.onePerNode" (include "argocd.name" (list . "redis-ha")) | nindent 2 }}
initContainers:
  - name: config-init
    command: [sh, /readonly-config/configure.sh]
    env:
      - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
      - {name: MEMBERS, value: {{ include "argocd.redisHA.members" . | toJson }}}
      - {{ $authority }}
    volumeMounts:
      - {name: config, mountPath: /readonly-config, readOnly: true}
      - {name: data, mountPath: /data}
      {{- include "argocd.mounts.redisServer" . | nindent 6 }}
containers:
  {{- range $name, $port := dict "redis" 6379 "sentinel" 26379 }}
  - name: {{ $name }}
    command: [redis-server, /data/{{ $name }}.conf{{ if eq $name "sentinel" }}, --sentinel{{ end }}]
    env: [{{ $authority }}]
    ports: [{name: {{ $name }}, containerPort: {{ $port }}}]
    livenessProbe:
      exec: {command: [sh, /health/ping.sh, "{{ $port }}", "PONG|LOADING"]}
      initialDelaySeconds: 30
      periodSeconds: 15
      timeoutSeconds: 15
      failureThreshold: 5
    readinessProbe:
      exec: {command: [sh, /health/ping.sh, "{{ $port }}", PONG]}
      periodSeconds: 10
      timeoutSeconds: 10
    volumeMounts:
      - {name: data, mountPath: /data}
      - {name: health, mountPath: /health, readOnly: true}
      {{- include "argocd.mounts.redisServer" $ | nindent 6 }}
  {{- end }}
volumes:
  - {name: config, configMap: {name: argocd-redis-ha-configmap}}
  - {name: health, configMap: {name: argocd-redis-ha-health-configmap}}
  - {name: data, emptyDir: {}}
  {{- include "argocd.volumes.redisServer" . | nindent 2 }}
{{- end }}
