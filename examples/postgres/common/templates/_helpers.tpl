{{- define "common.labels" -}}
app.kubernetes.io/name: postgres
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- /* Takes the chart's context and what follows the resource's name. */}}
{{- define "common.metadata" -}}
name: {{ print (first .).Release.Name (last .) | quote }}
labels: {{- include "common.labels" (first .) | nindent 2 }}
{{- end }}

{{- define "common.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 999
  runAsGroup: 999
  fsGroup: 999
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- /*
Takes a script and the name of the Database that it works on. A script is never a template: values reach it only as
variables and arguments, so none of them can become a command.
*/}}
{{- define "common.container" -}}
name: postgres
image: docker.io/library/postgres:17
command:
  - bash
  - -c
  - | {{- trim .script | nindent 4 }}
env:
  - {name: PGHOST, value: {{ quote .database }}}
  - {name: PGUSER, value: app}
  - {name: PGDATABASE, value: app}
  - name: PGPASSWORD
    valueFrom:
      secretKeyRef: {name: {{ quote .database }}, key: password}
resources:
  requests: {cpu: 50m, memory: 128Mi}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- /* Takes a size and, if it is not to be the default, a storage class. */}}
{{- define "common.claim" -}}
accessModes: [ReadWriteOnce]
{{- with .className }}
storageClassName: {{ quote . }}
{{- end }}
resources:
  requests:
    storage: {{ quote .size }}
{{- end }}
