{{/* Names are those of the Argo CD operator, so that its objects can be adopted. */}}

{{/* (list TEXT LIMIT): a text that is too long is cut, and ends in a digest of the whole. */}}
{{- define "argocd.shorten" }}
  {{- $text := first . }}
  {{- if le (len $text) (last .) }}{{ $text }}
  {{- else }}{{ trunc (int (sub (last .) 8)) $text }}-{{ sha1sum $text | trunc 7 }}
  {{- end }}
{{- end }}

{{- define "argocd.prefix" }}
  {{- include "argocd.shorten" (list .Release.Name 37) }}
{{- end }}

{{/* (list $ SUFFIX) */}}
{{- define "argocd.name" }}
  {{- include "argocd.shorten" (list (printf "%s-%s" (include "argocd.prefix" (first .)) (last .)) 63) }}
{{- end }}

{{/* (list $ SUFFIX). A StatefulSet's name must leave room for a revision's digest in a label. */}}
{{- define "argocd.statefulSetName" }}
  {{- $name := printf "%s-%s" (include "argocd.prefix" (first .)) (last .) }}
  {{- if gt (len $name) 52 }}
    {{- $name = regexReplaceAll "-application-controller$" $name "-app-controller" }}
  {{- end }}
  {{- include "argocd.shorten" (list $name 52) }}
{{- end }}

{{- define "argocd.controllerName" }}
  {{- include "argocd.statefulSetName" (list . "application-controller") }}
{{- end }}

{{/* (list $ SERVICE-SUFFIX PORT) */}}
{{- define "argocd.address" }}
  {{- $root := first . }}
  {{- $domain := $root.Values.clusterDomain | default "cluster.local" }}
  {{- printf "%s.%s.svc.%s.:%d" (include "argocd.name" (initial .)) $root.Release.Namespace $domain (last .) }}
{{- end }}

{{/* Takes `root`, and `name` or `suffix`. Optional: `namespace`, `component`, `labels`, `annotations`. */}}
{{- define "argocd.metadata" }}
{{- $name := .name | default (include "argocd.name" (list .root (.suffix | default ""))) }}
{{- $labels := dict
  "app.kubernetes.io/name" (include "argocd.shorten" (list $name 63))
  "app.kubernetes.io/part-of" "argocd" }}
{{- with .component }}{{ $_ := set $labels "app.kubernetes.io/component" . }}{{ end }}
{{- range $key, $value := .labels }}{{ $_ := set $labels $key $value }}{{ end }}
{{- $_ := set $labels "app.kubernetes.io/managed-by" .root.Release.Name -}}
metadata:
  name: {{ toJson $name }}
  {{- with .namespace }}
  namespace: {{ toJson . }}
  {{- end }}
  labels: {{ toJson $labels }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}
