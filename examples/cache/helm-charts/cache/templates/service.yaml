apiVersion: v1
kind: Service
metadata: {{- include "cache.metadata" . | nindent 2 }}
spec:
  selector: {{- include "cache.labels" . | nindent 4 }}
  ports:
    - {name: valkey, port: 6379, targetPort: valkey}
