{{/* Each prints a JSON list. */}}

{{/* (list OURS EXTRA): extra arguments are appended, replace our flag of the same name, and are not repeated. */}}
{{- define "argocd.command" }}
  {{- $ours := include "argocd.groupFlags" (first .) | fromJsonArray }}
  {{- $extra := list }}
  {{- $replaced := list }}
  {{- range include "argocd.groupFlags" (last .) | fromJsonArray }}
    {{- if not (hasPrefix "--" (first .)) }}
      {{- $extra = append $extra . }}
    {{- else if not (or (has . $ours) (has . $extra)) }}
      {{- $extra = append $extra . }}
      {{- $replaced = append $replaced (first .) }}
    {{- end }}
  {{- end }}
  {{- $command := list }}
  {{- range $ours }}
    {{- if not (has (first .) $replaced) }}{{ $command = concat $command . }}{{ end }}
  {{- end }}
  {{- range $extra }}{{ $command = concat $command . }}{{ end }}
  {{- toJson $command }}
{{- end }}

{{/* Splits arguments into lists: a flag with its value, or one word. */}}
{{- define "argocd.groupFlags" }}
  {{- $groups := list }}
  {{- $wantsValue := false }}
  {{- range . }}
    {{- if and $wantsValue (not (hasPrefix "--" .)) }}
      {{- $groups = append (initial $groups) (append (last $groups) .) }}
    {{- else }}
      {{- $groups = append $groups (list .) }}
    {{- end }}
    {{- $wantsValue = and (hasPrefix "--" .) (not (contains "=" .)) }}
  {{- end }}
  {{- toJson $groups }}
{{- end }}

{{/* (list LEVEL FORMAT). A value that Argo CD would not start with gives the default. */}}
{{- define "argocd.flags.log" }}
  {{- $level := first . | default "" | lower }}
  {{- $format := last . | default "" | lower }}
  {{- list
    "--loglevel" (has $level (list "debug" "warn" "error") | ternary $level "info")
    "--logformat" (eq $format "json" | ternary "json" "text") | toJson }}
{{- end }}

{{/* (list $ FLAG) */}}
{{- define "argocd.flags.repo" }}
  {{- $repo := (first .).Values.repo }}
  {{- $address := $repo.remote | default (include "argocd.address" (list (first .) "repo-server" 8081)) }}
  {{- $repo.enabled | ternary (list (last .) $address) list | toJson }}
{{- end }}

{{/* (list $ FOLDER), with the component's folder below /app/config. */}}
{{- define "argocd.flags.redis" }}
  {{- $root := first . }}
  {{- $redis := $root.Values.redis }}
  {{- $flags := list }}
  {{- if $redis.enabled }}
    {{- $service := empty $root.Values.ha.enabled | ternary "redis" "redis-ha-haproxy" }}
    {{- $flags = list "--redis" ($redis.remote | default (include "argocd.address" (list $root $service 6379))) }}
  {{- end }}
  {{- if include "argocd.redisTLSChecksum" $root }}
    {{- $flags = append $flags "--redis-use-tls" }}
    {{- if $redis.disableTLSVerification }}
      {{- $flags = append $flags "--redis-insecure-skip-tls-verify" }}
    {{- else }}
      {{- $flags = concat $flags (list "--redis-ca-certificate" (printf "/app/config/%s/tls/redis/tls.crt" (last .))) }}
    {{- end }}
  {{- end }}
  {{- toJson $flags }}
{{- end }}

{{- define "argocd.flags.sourceNamespaces" }}
  {{- if and .Values.sourceNamespaces (include "argocd.isClusterScoped" .) }}
    {{- list "--application-namespaces" (join "," .Values.sourceNamespaces) | toJson }}
  {{- else }}[]
  {{- end }}
{{- end }}
