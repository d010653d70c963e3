apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-runner-config
  labels: {{- include "runner.labels" . | nindent 4 }}
data: {{- include "runner.configFiles" . | nindent 2 }}
