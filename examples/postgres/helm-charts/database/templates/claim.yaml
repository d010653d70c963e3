apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "common.metadata" (list . "-data") | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep}
spec: {{- include "common.claim" .Values.storage | nindent 2 }}
