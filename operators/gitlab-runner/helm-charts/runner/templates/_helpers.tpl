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

{{- define "runner.configFiles" }}
{{- $global := dict }}
{{- include "runner.global" (dict "root" . "into" $global) -}}
config.toml: {{ toToml $global | quote }}
ci_server_url: {{ quote .Values.gitlabUrl }}
{{ (.Files.Glob "scripts/*").AsConfig }}
{{- end }}
