{{/* (list IMAGE VERSION SETTING DEFAULT). The spec's image and version win over the administrator's setting, and that over the default. */}}
{{- define "common.image" }}
  {{- $tagOrDigest := "(:[^:/@]+)?(@.+)?$" }}
  {{- $image := first . | default (index . 2) | default (last .) }}
  {{- $version := index . 1 }}
  {{- if $version }}
    {{- regexReplaceAll $tagOrDigest $image "" }}{{ contains ":" $version | ternary "@" ":" }}{{ $version }}
  {{- else if and (first .) (not (regexFind $tagOrDigest $image)) }}
    {{- $image }}{{ regexFind $tagOrDigest (last .) }}
  {{- else }}
    {{- $image }}
  {{- end }}
{{- end }}

{{/* Prints something if a looked-up object is a child of ours, and not a user's or the Argo CD operator's. */}}
{{- define "common.isOurs" }}
  {{- dig "metadata" "labels" "opwright.dev/owner" "" . }}
{{- end }}
