apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "common.metadata" (list . "-backup") | nindent 2 }}
  # The dump outlasts the Backup, so that deleting a resource by mistake loses nothing.
  annotations: {helm.sh/resource-policy: keep}
spec: {{- include "common.claim" .Values.storage | nindent 2 }}
