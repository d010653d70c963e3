{{- with .Values.storage -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "cache.metadata" $ | nindent 2 }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ quote .size }}
{{- end }}
