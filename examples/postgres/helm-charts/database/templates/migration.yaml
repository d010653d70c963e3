{{- $migrations := include "database.migrations" . }}
{{- $latest := "" }}
{{- range $path, $_ := .Files.Glob "migrations/*.sql" }}{{ $latest = base $path | trimSuffix ".sql" }}{{ end -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "common.metadata" (list . "-migrations") | nindent 2 }}
data:
  all.sql: | {{- $migrations | nindent 4 }}
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "common.metadata" (list . "-migrate") | nindent 2 }}
  # The Job runs again when any of these changes. The chart's version is not among them.
  annotations:
    migration: {{ quote $latest }}
    checksum/migrations: {{ sha256sum $migrations | quote }}
    attempt: {{ int .Values.attempt | quote }}
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 3600
  template:
    spec: {{- include "common.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - {{- include "common.container" (dict "script" (.Files.Get "scripts/migrate") "database" .Release.Name) | nindent 10 }}
          volumeMounts:
            - {name: migrations, mountPath: /migrations}
      volumes:
        - name: migrations
          configMap: {name: {{ print .Release.Name "-migrations" | quote }}}
