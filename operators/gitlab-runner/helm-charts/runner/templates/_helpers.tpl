{{- define "runner.sharedLabels" -}}
app.kubernetes.io/component: runner
app.kubernetes.io/managed-by: gitlab-runner-operator
app.kubernetes.io/part-of: runner
{{- end }}

{{- define "runner.labels" -}}
app.kubernetes.io/name: {{ quote .Release.Name }}
app.kubernetes.io/instance: {{ .Release.Name }}-runner
{{ include "runner.sharedLabels" . }}
{{- end }}

{{/* A Deployment's selector cannot change, so that of an adopted one stays, with the labels that it asks for. */}}
{{- define "runner.pods" }}
{{- $labels := include "runner.labels" . | fromYaml }}
{{- $live := lookup "apps/v1" "Deployment" .Release.Namespace (print .Release.Name "-runner") }}
{{- $selector := dig "spec" "selector" (dict "matchLabels" (deepCopy $labels)) $live }}
{{- range $key, $value := $selector.matchLabels }}
{{- $_ := set $labels $key $value }}
{{- end }}
{{- $liveLabels := dig "spec" "template" "metadata" "labels" dict $live }}
{{- range $selector.matchExpressions }}
{{- $labels = merge (omit $labels .key) (pick $liveLabels .key) }}
{{- end }}
{{- toJson (dict "selector" $selector "labels" $labels) }}
{{- end }}

{{- define "runner.listenAddress" }}
{{- .Values.listenAddr | default "[::]:9252" }}
{{- end }}

{{- define "runner.configFiles" }}
{{- $global := dict
  "concurrent" (.Values.concurrent | default 10 | int)
  "check_interval" (.Values.interval | default 30 | int)
  "shutdown_timeout" (.Values.shutdownTimeout | default 30 | int)
  "log_level" (.Values.logLevel | default "info")
  "log_format" (.Values.logFormat | default "runner")
  "listen_address" (include "runner.listenAddress" .)
  "connection_max_age" (.Values.connectionMaxAge | default "15m")
}}
{{- with .Values.sentryDsn }}{{ $_ := set $global "sentry_dsn" . }}{{ end -}}
config.toml: {{ toToml $global | quote }}
ci_server_url: {{ quote .Values.gitlabUrl }}
{{ (.Files.Glob "scripts/*").AsConfig }}
{{- end }}
