apiVersion: batch/v1
kind: Job
metadata: {{- include "common.metadata" (list . "-backup") | nindent 2 }}
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 3600
  template:
    spec: {{- include "common.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - {{- include "common.container" (dict "script" (.Files.Get "scripts/backup") "database" .Values.database) | nindent 10 }}
          volumeMounts:
            - {name: backup, mountPath: /backup}
      volumes:
        - name: backup
          persistentVolumeClaim: {claimName: {{ print .Release.Name "-backup" | quote }}}
