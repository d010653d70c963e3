{{- /* A backup is of no use without its key, and both outlast the resource. */}}
{{- $secret := include "backup.secretName" (list .Release.Name .Values) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ toJson $secret }}
  annotations: {helm.sh/resource-policy: keep}
data:
  backup.key: {{ randAlphaNum 32 | b64enc | quote }}
{{- if eq (include "backup.backend" .Values) "local" }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ toJson .Release.Name }}
  labels: {{ include "export.labels" . }}
  annotations: {helm.sh/resource-policy: keep}
{{- $usual := dict "accessModes" (list "ReadWriteOnce") "resources" (dict "requests" (dict "storage" "2Gi")) }}
spec: {{ merge (deepCopy (.Values.storage.pvc | default dict)) $usual | toJson }}
{{- end }}
