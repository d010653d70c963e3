{{- /* A key that is missing is filled from the password that the Secret still has. */}}
{{- $name := include "argocd.redisSecretName" . }}
{{- $live := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
{{- $password := or (get $live "auth") (get $live "admin.password") | b64dec | trim | default (randAlphaNum 16) }}
apiVersion: v1
kind: Secret
{{ include "argocd.metadata" (dict "root" . "name" $name) }}
data:
  admin.password: {{ b64enc $password | quote }}
  auth: {{ b64enc $password | quote }}
  auth_username: {{ b64enc "default" | quote }}
  users.acl: {{ printf "user default on >%s ~* &* +@all\n" $password | b64enc | quote }}
