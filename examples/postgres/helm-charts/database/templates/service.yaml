apiVersion: v1
kind: Service
metadata: {{- include "common.metadata" (list . "") | nindent 2 }}
spec:
  selector: {{- include "database.serverLabels" . | nindent 4 }}
  ports:
    - {name: postgres, port: 5432, targetPort: postgres}
