{{- /* HAProxy, which leads Argo CD to whichever Redis is the master. */}}
{{- if include "argocd.runsRedisHA" . }}
{{- $ha := .Values.ha }}
{{- $name := include "argocd.name" (list . "redis-ha-haproxy") }}
apiVersion: apps/v1
kind: Deployment
{{ include "argocd.metadata" (dict "root" . "name" $name "component" "redis") }}
spec:
  replicas: 3
  # A fourth pod may have no node to go to.
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  {{- include "argocd.pods" (dict
    "root" . "name" $name "user" 1000 "options" (pick $ha "resources") "pod" (include "argocd.haproxy.pod" .)
    "image" (include "argocd.image" (list . "haproxy" $ha.redisProxyImage $ha.redisProxyVersion))
    "restartOn" (print (include "argocd.haproxy.config" .) (include "argocd.redisCredentials" .))) | nindent 2 }}
{{- end }}

{{- define "argocd.haproxy.pod" }}
serviceAccountName: {{ include "argocd.name" (list . "argocd-redis-ha") | toJson }}
automountServiceAccountToken: false
affinity: {{- include "argocd.onePerNode" (include "argocd.name" (list . "redis-ha-haproxy")) | nindent 2 }}
containers:
  - name: haproxy
    command: [haproxy, -W, -db, -f, /readonly-config/haproxy.cfg]
    env:
      - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
      - {name: REDIS_PASSWORD, valueFrom: {secretKeyRef: {name: {{ include "argocd.redisSecretName" . | toJson }}, key: auth}}}
    ports: [{name: redis, containerPort: 6379}, {name: health, containerPort: 8888}]
    livenessProbe: {httpGet: {path: /healthz, port: 8888}, initialDelaySeconds: 5, periodSeconds: 3}
    readinessProbe: {httpGet: {path: /healthz, port: 8888}, periodSeconds: 3}
    volumeMounts:
      - {name: config, mountPath: /readonly-config, readOnly: true}
      - {name: argocd-operator-redis-tls, mountPath: /app/config/redis/tls}
volumes:
  - {name: config, configMap: {name: argocd-redis-ha-configmap}}
  - {name: argocd-operator-redis-tls, secret: {secretName: argocd-operator-redis-tls, optional: true}}
{{- end }}

{{- define "argocd.haproxy.config" }}
{{- $tls := "" }}
{{- with include "argocd.redisHA.authority" . }}
  {{- $tls = empty $.Values.redis.disableTLSVerification | ternary (print " check-ssl verify required ca-file " .) " check-ssl verify none" }}
{{- end -}}
global
  # Otherwise memory is reserved for as many connections as the node allows open files.
  maxconn 4096

defaults
  mode tcp
  timeout connect 4s
  timeout client 6m
  timeout server 6m
  timeout check 2s

frontend health
  mode http
  bind "${POD_IP}:8888"
  monitor-uri /healthz

listen redis
  bind "${POD_IP}:6379"
  # For port forwarding, which `argocd --core` uses.
  bind 127.0.0.1:6379
  # A former master that has not yet heard of its successor has no replicas.
  option tcp-check
  tcp-check send "AUTH ${REDIS_PASSWORD}\r\n"
  tcp-check expect string +OK
  tcp-check send "INFO replication\r\n"
  tcp-check expect rstring role:master[[:space:]]+connected_slaves:[1-9]
  default-server check inter 1s fall 2 rise 1 on-marked-down shutdown-sessions{{ $tls }}
  {{- range $index, $member := include "argocd.redisHA.members" . | splitList " " }}
  server redis-{{ $index }} {{ $member }}:6379
  {{- end }}
{{ end }}
