{{- /* The password is drawn once. Every later render reads it back. */ -}}
{{- $existing := lookup "v1" "Secret" .Release.Namespace .Release.Name -}}
apiVersion: v1
kind: Secret
metadata: {{- include "cache.metadata" . | nindent 2 }}
data:
  password: {{ dig "data" "password" (randAlphaNum 32 | b64enc) $existing | quote }}
