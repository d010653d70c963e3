apiVersion: v1
kind: ConfigMap
metadata: {{- include "cache.metadata" . | nindent 2 }}
data:
  valkey.conf: | {{- include "cache.config" . | nindent 4 }}
