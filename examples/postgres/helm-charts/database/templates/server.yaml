{{- /* The password is drawn once. Every later render reads it back, until a rotation. */ -}}
{{- $existing := lookup "v1" "Secret" .Release.Namespace .Release.Name -}}
{{- $password := dig "data" "password" (randAlphaNum 32 | b64enc) $existing -}}
apiVersion: v1
kind: Secret
metadata: {{- include "common.metadata" (list . "") | nindent 2 }}
data:
  password: {{ quote $password }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "common.metadata" (list . "") | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ quote .Release.Name }}
  # With the default policy, a pod that cannot start would not be replaced by a corrected one.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "database.serverLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "database.serverLabels" . | nindent 8 }}
      annotations:
        # The password is set at start, so a new one must replace the pod.
        checksum/password: {{ sha256sum $password | quote }}
    spec: {{- include "common.pod" . | nindent 6 }}
      containers:
        - {{- include "common.container" (dict "script" (.Files.Get "scripts/serve") "database" .Release.Name) | nindent 10 }}
          args: [serve, -c, max_connections={{ int .Values.connections }}]
          ports:
            - {name: postgres, containerPort: 5432}
          readinessProbe:
            exec: {command: [pg_isready, --host, 127.0.0.1]}
            periodSeconds: 2
            timeoutSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: {{ print .Release.Name "-data" | quote }}}
        - name: tmp
          emptyDir: {}
