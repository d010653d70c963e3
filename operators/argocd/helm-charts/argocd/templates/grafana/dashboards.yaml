{{- /* Expands the short panel lists of files/dashboards into Grafana's JSON. */}}
{{- if .Values.grafana.enabled }}
apiVersion: v1
kind: ConfigMap
{{ include "argocd.metadata" (dict "root" . "suffix" "grafana-dashboards") }}
data:
  {{- range list "argocd" "go" "operator" }}
  {{- $outline := $.Files.Get (printf "files/dashboards/%s.yaml" .) | fromYaml }}
  {{ . }}.json: {{ include "argocd.grafana.dashboard" $outline | fromYaml | toRawJson | toJson }}
  {{- end }}
{{- end }}

{{- define "argocd.grafana.dashboard" }}
{{- $source := "{type: prometheus, uid: prometheus}" }}
uid: {{ .uid }}
title: {{ toJson .title }}
tags: [argocd]
schemaVersion: 39
refresh: 1m
time: {from: now-6h, to: now}
templating:
  list:
    - name: {{ .variable.name }}
      type: query
      datasource: {{ $source }}
      query: {{ toJson .variable.query }}
      refresh: 2
      multi: true
      includeAll: true
      allValue: .*
panels:
  {{- $top := 0 }}
  {{- range $rowIndex, $row := .rows }}
  {{- $width := div 24 (len $row) }}
  {{- $height := eq ((first $row).type | default "") "stat" | ternary 4 8 }}
  {{- range $index, $panel := $row }}
  - id: {{ add 1 $index (mul 10 $rowIndex) }}
    title: {{ toJson .title }}
    type: {{ .type | default "timeseries" }}
    datasource: {{ $source }}
    gridPos: {x: {{ mul $index $width }}, "y": {{ $top }}, w: {{ $width }}, h: {{ $height }}}
    fieldConfig: {defaults: {unit: {{ .unit | default "short" }}, min: 0, color: {mode: palette-classic}}, overrides: []}
    targets: [{refId: A, expr: {{ toJson .query }}, legendFormat: {{ .legend | default "" | toJson }}}]
  {{- end }}
  {{- $top = add $top $height }}
  {{- end }}
{{- end }}
