{{/*
The user's template, from the ConfigMap that `config` names. It fills `.into` with:
  global   its keys outside [[runners]]
  runner   the values in [[runners]], by their dotted paths
  mistake  why it could not be read
Keys are in lower case, because gitlab-runner ignores their case.
*/}}
{{- define "runner.template" }}
{{- $text := "" }}
{{- if include "runner.isName" .root.Values.config }}
{{- $text = dig "data" "config.toml" "" (lookup "v1" "ConfigMap" .root.Release.Namespace .root.Values.config) }}
{{- end }}
{{- $parsed := fromToml $text }}
{{- $global := dict }}
{{- range $key, $value := omit $parsed "Error" }}{{ $_ := set $global (lower $key) $value }}{{ end }}
{{- $runners := $global.runners }}
{{- $runner := dict }}
{{- if $parsed.Error }}
{{- /* The parser's own words might quote a secret. */}}
{{- $_ := set .into "mistake" (print "is not valid TOML, at " (regexFind "line [0-9]+" (toString $parsed.Error))) }}
{{- else if and (kindIs "slice" $runners) (eq (len $runners) 1) (kindIs "map" (first $runners)) }}
{{- include "runner.flatten" (dict "table" (first $runners) "prefix" "" "into" $runner) }}
{{- else if $text }}
{{- $_ := set .into "mistake" "must have exactly one [[runners]] table" }}
{{- end }}
{{- $_ := set .into "global" (omit $global "runners") }}
{{- $_ := set .into "runner" $runner }}
{{- end }}

{{- define "runner.flatten" }}
{{- range $key, $value := .table }}
{{- $path := print $.prefix (lower $key) }}
{{- if kindIs "map" $value }}
{{- include "runner.flatten" (dict "table" $value "prefix" (print $path ".") "into" $.into) }}
{{- else }}
{{- $_ := set $.into $path $value }}
{{- end }}
{{- end }}
{{- end }}

{{/* Fills `.into` with config.toml's global keys. The spec wins over the template, and that over the defaults. */}}
{{- define "runner.global" }}
{{- $template := dict }}
{{- include "runner.template" (dict "root" .root "into" $template) }}
{{- $defaults := dict
  "concurrent" 10 "check_interval" 30 "log_level" "info" "log_format" "runner"
  "listen_address" "[::]:9252" "connection_max_age" "15m"
}}
{{- $asked := dict }}
{{- range $field, $key := include "runner.globalKeys" . | fromYaml }}
{{- $value := get $.root.Values $field }}
{{- $_ := set $asked $key (ternary $value (int $value) (kindIs "string" $value)) }}
{{- end }}
{{- range list $defaults $template.global $asked }}
{{- range $key, $value := . }}
{{- if $value }}{{ $_ := set $.into $key $value }}{{ end }}
{{- end }}
{{- end }}
{{- end }}

{{- define "runner.globalKeys" -}}
concurrent: concurrent
interval: check_interval
shutdownTimeout: shutdown_timeout
logLevel: log_level
logFormat: log_format
listenAddr: listen_address
connectionMaxAge: connection_max_age
sentryDsn: sentry_dsn
{{- end }}

{{/* Notices of what has no effect in the template, as entries of a list. They show no value, which may be secret. */}}
{{- define "runner.templateNotices" }}
{{- $template := dict }}
{{- include "runner.template" (dict "root" .root "into" $template) }}
{{- with $template.mistake }}
- the config.toml of spec.config {{ . }}
{{- end }}
{{- $overlaps := list }}
{{- range $field, $key := include "runner.globalKeys" . | fromYaml }}
{{- $overlaps = append $overlaps (dict "field" $field "key" $key "value" (get $.root.Values $field)) }}
{{- end }}
{{- range include "runner.settings" .root | fromJsonArray }}
{{- if not (hasKey $.found.variables .variable) }}{{ $overlaps = append $overlaps . }}{{ end }}
{{- end }}
{{- range $overlaps }}
{{- $theirs := get (ternary $template.runner $template.global (hasKey . "variable")) (lower .key) }}
{{- /* An empty text or a zero asks for the default, but false does not. */}}
{{- $isGiven := or $theirs (kindIs "bool" $theirs) }}
{{- if and .value $isGiven (ne (toJson .value) (toJson $theirs)) }}
- {{ .key }} in spec.config has no effect beside spec.{{ .field }}
{{- end }}
{{- end }}
{{- end }}
