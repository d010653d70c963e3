apiVersion: apps/v1
kind: Deployment
metadata: {{- include "cache.metadata" . | nindent 2 }}
spec:
  replicas: 1
  # Two servers must never share the volume.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "cache.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "cache.labels" . | nindent 8 }}
      annotations:
        # Valkey reads its configuration only at start, so a change must replace the pod.
        checksum/config: {{ include "cache.config" . | sha256sum | quote }}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: valkey
          {{- /* opwright-ignore: dead-field -- users choose the version, but not whose image runs */}}
          image: {{ printf "%s:%s" .Values.repository .Values.version | quote }}
          command: [valkey-server, /etc/valkey/valkey.conf, --requirepass, $(PASSWORD)]
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ quote .Release.Name }}, key: password}
          ports:
            - {name: valkey, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: valkey}
          {{- $memory := printf "%dMi" (div (mul .Values.memoryMiB 3) 2) }}
          resources:
            requests: {cpu: 50m, memory: {{ $memory }}}
            limits: {memory: {{ $memory }}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/valkey}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          configMap: {name: {{ quote .Release.Name }}}
        - name: data
          {{- if .Values.storage }}
          persistentVolumeClaim: {claimName: {{ quote .Release.Name }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
