{{- if and (include "argocd.runsRedis" .) (not .Values.ha.enabled) }}
{{- $redis := .Values.redis }}
{{- $name := include "argocd.name" (list . "redis") }}
apiVersion: apps/v1
kind: Deployment
{{ include "argocd.metadata" (dict "root" . "name" $name "component" "redis") }}
spec:
  {{- include "argocd.pods" (dict
    "root" . "name" $name "user" 1000 "options" (pick $redis "resources" "labels" "annotations") "pod" (include "argocd.redis.pod" .)
    "image" (include "argocd.image" (list . "redis" $redis.image $redis.version))
    "restartOn" (include "argocd.redisCredentials" .)) | nindent 2 }}
{{- end }}

{{- define "argocd.redis.pod" }}
serviceAccountName: {{ include "argocd.name" (list . "argocd-redis") | toJson }}
automountServiceAccountToken: false
containers:
  - name: redis
    args: [
      --save, "", --appendonly, "no", --aclfile, /app/config/redis-auth/users.acl,
      {{- if include "argocd.redisTLSChecksum" . }}
      --tls-port, "6379", --port, "0",
      --tls-cert-file, /app/config/redis/tls/tls.crt, --tls-key-file, /app/config/redis/tls/tls.key,
      --tls-auth-clients, "no",
      {{- end }}
      ]
    ports: [{containerPort: 6379}]
    volumeMounts: {{- include "argocd.mounts.redisServer" . | nindent 6 }}
volumes: {{- include "argocd.volumes.redisServer" . | nindent 2 }}
{{- end }}
