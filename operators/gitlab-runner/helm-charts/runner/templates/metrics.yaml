{{- $name := print .Release.Name "-runner-metrics" }}
{{- /* A Service's name has stricter rules than a Runner's. */}}
{{- if not (regexMatch "^[a-z][-a-z0-9]{0,62}$" $name) }}
{{- $name = print "runner-metrics-" (sha256sum .Release.Name | trunc 10) }}
{{- end }}
{{- $global := dict }}
{{- include "runner.global" (dict "root" . "into" $global) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "runner.labels" . | nindent 4 }}
spec:
  selector: {{ (include "runner.pods" . | fromJson).labels | toJson }}
  ports:
    - name: metrics
      port: 9252
      targetPort: {{ toString $global.listen_address | regexFind ":[0-9]+$" | trimPrefix ":" | atoi | default 9252 }}
{{- if .Capabilities.APIVersions.Has "monitoring.coreos.com/v1/ServiceMonitor" }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{- include "runner.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "runner.labels" . | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
