apiVersion: batch/v1
kind: Job
metadata: {{- include "common.metadata" (list . "-restore") | nindent 2 }}
spec:
  # A second pod could undo what was written after the first had committed.
  backoffLimit: 0
  activeDeadlineSeconds: 3600
  template:
    spec: {{- include "common.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - {{- include "common.container" (dict "script" (.Files.Get "scripts/restore") "database" .Values.database) | nindent 10 }}
          volumeMounts:
            - {name: backup, mountPath: /backup, readOnly: true}
            - {name: migrations, mountPath: /migrations}
      volumes:
        - name: backup
          persistentVolumeClaim: {claimName: {{ .Values.claim | default (print .Values.backup "-backup") | quote }}}
        - name: migrations
          configMap: {name: {{ print .Values.database "-migrations" | quote }}}
