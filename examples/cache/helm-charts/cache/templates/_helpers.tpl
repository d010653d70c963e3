{{- define "cache.labels" -}}
app.kubernetes.io/name: cache
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "cache.metadata" -}}
name: {{ .Release.Name | quote }}
labels: {{- include "cache.labels" . | nindent 2 }}
{{- end }}

{{- define "cache.config" -}}
dir /data
save ""
appendonly {{ if .Values.storage }}yes{{ else }}no{{ end }}
maxmemory {{ int .Values.memoryMiB }}mb
maxmemory-policy {{ .Values.eviction }}
{{- end }}
