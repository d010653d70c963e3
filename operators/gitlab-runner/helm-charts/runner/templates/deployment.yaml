{{- with include "runner.mistake" . }}{{ fail . }}{{ end }}
{{- $found := dict }}
{{- include "runner.references" (dict "root" . "found" $found) }}
{{- /* Failing leaves a running pod alone. A preview needs no Secrets. */}}
{{- if and $found.problems (include "runner.isInCluster" .) }}
{{- fail (join "; " $found.problems) }}
{{- end }}
{{- $pods := include "runner.pods" . | fromJson }}
{{- $global := dict }}
{{- include "runner.global" (dict "root" . "into" $global) }}
{{- /* The default is that of a job's own time limit in GitLab. */}}
{{- $drainSeconds := max 0 (int $global.shutdown_timeout) | default 3600 }}

{{- define "runner.container" -}}
{{- $image := "registry.gitlab.com/gitlab-org/ci-cd/gitlab-runner-ubi-images/gitlab-runner-ocp:v18.11.1@sha256:22fefad31953feee2a38060ae144c382e2c5c3b3d871fdb17ef8e3a32e3ced0c" -}}
image: {{ coalesce .Values.runnerImage .Values.settings.runnerImage $image | quote }}
{{- with .Values.imagePullPolicy }}
imagePullPolicy: {{ quote . }}
{{- end }}
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-runner
  labels: {{- include "runner.labels" . | nindent 4 }}
spec:
  replicas: 1
  selector: {{ toJson $pods.selector }}
  template:
    metadata:
      labels: {{ toJson $pods.labels }}
      annotations:
        checksum/config: {{ list (include "runner.configFiles" .) $found.contents | toJson | sha256sum | quote }}
    spec:
      serviceAccountName: {{ (include "runner.account" . | fromJson).name | quote }}
      {{- /* The entry point needs up to a minute more, to abort what is left and to unregister. */}}
      terminationGracePeriodSeconds: {{ add $drainSeconds 60 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
        {{- /* OpenShift chooses the user. */}}
        {{- if not (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
        runAsUser: 1001
        {{- end }}
      initContainers:
        - name: configure
          {{- include "runner.container" . | nindent 10 }}
          command: [/bin/sh, /scripts/configure, /init-secrets, /secrets]
          volumeMounts:
            - {name: scripts, mountPath: /scripts, readOnly: true}
            - {name: init-runner-secrets, mountPath: /init-secrets, readOnly: true}
            - {name: runner-secrets, mountPath: /secrets}
      containers:
        - name: runner
          {{- include "runner.container" . | nindent 10 }}
          command: [/bin/sh, /scripts/entrypoint, /secrets, {{ quote $drainSeconds }}]
          {{- with .Values.env }}
          envFrom:
            - configMapRef: {name: {{ quote . }}}
          {{- end }}
          env: {{- include "runner.variables" (dict "root" . "found" $found) | trim | nindent 12 }}
          livenessProbe:
            exec: {command: [/bin/sh, /scripts/probe, live]}
            initialDelaySeconds: 60
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            exec: {command: [/bin/sh, /scripts/probe, ready]}
            initialDelaySeconds: 10
            periodSeconds: 10
            timeoutSeconds: 5
          volumeMounts:
            - {name: scripts, mountPath: /scripts, readOnly: true}
            - {name: runner-secrets, mountPath: /secrets, readOnly: true}
            - {name: etc-gitlab-runner, mountPath: /home/gitlab-runner/.gitlab-runner}
      volumes:
        - name: scripts
          configMap: {name: {{ .Release.Name }}-runner-config}
        - name: init-runner-secrets
          projected:
            sources: {{- toYaml $found.sources | nindent 14 }}
        - name: runner-secrets
          emptyDir: {medium: Memory}
        - name: etc-gitlab-runner
          emptyDir: {medium: Memory}
