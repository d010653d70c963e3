{{- define "export.labels" }}
  {{- dict "app.kubernetes.io/name" .Release.Name "app.kubernetes.io/part-of" "argocd" "app.kubernetes.io/managed-by" .Release.Name | toJson }}
{{- end }}

{{- define "export.resource" }}
  {{- lookup "argoproj.io/v1alpha1" "ArgoCDExport" .Release.Namespace .Release.Name | toJson }}
{{- end }}

{{/* The instance as JSON. The Argo CD operator ignores `argocd` and takes the only one, so that is the second choice. */}}
{{- define "export.instance" }}
  {{- $all := (lookup "argoproj.io/v1beta1" "ArgoCD" .Release.Namespace "").items | default list }}
  {{- $found := eq (len $all) 1 | ternary (first $all) dict }}
  {{- range $all }}{{ if eq .metadata.name (toString $.Values.argocd) }}{{ $found = . }}{{ end }}{{ end }}
  {{- toJson $found }}
{{- end }}

{{/* (list $ API-VERSION KIND COMPONENT): that workload of the instance as JSON, or an empty map. */}}
{{- define "export.component" }}
  {{- $found := dict }}
  {{- with include "export.instance" (first .) | fromJson }}
    {{- $selector := printf "?app.kubernetes.io/managed-by=%s,app.kubernetes.io/component=%s" .metadata.name (last $) }}
    {{- range (lookup (index $ 1) (index $ 2) (first $).Release.Namespace $selector).items }}{{ $found = . }}{{ end }}
  {{- end }}
  {{- toJson $found }}
{{- end }}

{{- define "export.controller" }}
  {{- include "export.component" (list . "apps/v1" "StatefulSet" "application-controller") }}
{{- end }}

{{/* Why no backup may be made now, or nothing. That of an instance which is still empty would replace the one to restore. */}}
{{- define "export.obstacle" }}
  {{- $instance := include "export.instance" . | fromJson }}
  {{- if or (not $instance) $instance.metadata.deletionTimestamp -}}
    no backup is made, as this namespace has no ArgoCD named {{ toJson .Values.argocd }}
  {{- else if and ($instance.spec).import (not (include "export.isRestored" (list . $instance))) -}}
    no backup is made until the ArgoCD {{ $instance.metadata.name }} has restored its spec.import, or that field is removed
  {{- else if not (include "export.controller" . | fromJson) -}}
    no backup is made, as the ArgoCD {{ $instance.metadata.name }} has no application controller, whose account it needs
  {{- end }}
{{- end }}

{{/* (list $ INSTANCE) */}}
{{- define "export.isRestored" }}
  {{- $instance := last . }}
  {{- with include "export.component" (list (first .) "batch/v1" "Job" "import") | fromJson }}
    {{- if (.status).succeeded }}true{{ end }}
  {{- else }}
    {{- range dig "status" "conditions" list $instance }}
      {{- if and (eq .type "Ready") (eq .status "True") (eq (int .observedGeneration) (int $instance.metadata.generation)) }}true{{ end }}
    {{- end }}
  {{- end }}
{{- end }}
