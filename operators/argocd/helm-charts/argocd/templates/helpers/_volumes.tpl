{{/* Volumes that several components have. Users' sidecars mount them by these names. */}}

{{- define "argocd.volumes.git" -}}
- {name: ssh-known-hosts, configMap: {name: argocd-ssh-known-hosts-cm}}
- {name: tls-certs, configMap: {name: argocd-tls-certs-cm}}
{{- end }}

{{- define "argocd.mounts.git" -}}
- {name: ssh-known-hosts, mountPath: /app/config/ssh}
- {name: tls-certs, mountPath: /app/config/tls}
{{- end }}

{{- define "argocd.volumes.gpg" -}}
- {name: gpg-keys, configMap: {name: argocd-gpg-keys-cm}}
- {name: gpg-keyring, emptyDir: {}}
{{- end }}

{{- define "argocd.mounts.gpg" -}}
- {name: gpg-keys, mountPath: /app/config/gpg/source}
- {name: gpg-keyring, mountPath: /app/config/gpg/keys}
{{- end }}

{{- define "argocd.volumes.tls" -}}
- {name: argocd-repo-server-tls, secret: {secretName: argocd-repo-server-tls, optional: true}}
- {name: argocd-operator-redis-tls, secret: {secretName: argocd-operator-redis-tls, optional: true}}
{{- end }}

{{/* Takes the component's folder below /app/config. */}}
{{- define "argocd.mounts.tls" -}}
- {name: argocd-repo-server-tls, mountPath: /app/config/{{ . }}/tls}
- {name: argocd-operator-redis-tls, mountPath: /app/config/{{ . }}/tls/redis}
{{- end }}

{{- define "argocd.volumes.redisClient" -}}
- name: redis-initial-pass
  secret:
    secretName: {{ include "argocd.redisSecretName" . | toJson }}
    items: [{key: auth, path: auth}, {key: auth_username, path: auth_username}]
{{- end }}

{{- define "argocd.mounts.redisClient" -}}
- {name: redis-initial-pass, mountPath: /app/config/redis-auth/, readOnly: true}
{{- end }}

{{- define "argocd.env.redisClient" -}}
- {name: REDIS_CREDS_DIR_PATH, value: /app/config/redis-auth/}
{{- /* Argo CD reads that folder from 3.3 on. */}}
{{- if not (and (include "argocd.isAtLeast" (list . dict "3.3")) (include "argocd.isAtLeast" (list . .Values.repo "3.3"))) }}
- {name: REDIS_PASSWORD, valueFrom: {secretKeyRef: {name: {{ include "argocd.redisSecretName" . | toJson }}, key: auth}}}
{{- end }}
{{- end }}

{{- define "argocd.volumes.redisServer" -}}
- {name: argocd-operator-redis-tls, secret: {secretName: argocd-operator-redis-tls, optional: true}}
- {name: redis-initial-pass, secret: {secretName: {{ include "argocd.redisSecretName" . | toJson }}}}
{{- end }}

{{- define "argocd.mounts.redisServer" -}}
- {name: argocd-operator-redis-tls, mountPath: /app/config/redis/tls}
- {name: redis-initial-pass, mountPath: /app/config/redis-auth/, readOnly: true}
{{- end }}

{{- define "argocd.redisSecretName" }}
  {{- include "argocd.prefix" . }}-redis-initial-password
{{- end }}
