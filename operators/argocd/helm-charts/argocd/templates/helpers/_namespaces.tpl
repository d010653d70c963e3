{{/* Each list is JSON, and leaves out namespaces that are being deleted. */}}

{{/* Where Argo CD may deploy: its own namespace, and those that ask for it by label. */}}
{{- define "argocd.managedNamespaces" }}
  {{- $names := list .Release.Namespace }}
  {{- range (lookup "v1" "Namespace" "" (print "?argocd.argoproj.io/managed-by=" .Release.Namespace)).items }}
    {{- if not .metadata.deletionTimestamp }}{{ $names = append $names .metadata.name }}{{ end }}
  {{- end }}
  {{- uniq $names | sortAlpha | toJson }}
{{- end }}

{{/* The existing namespaces that may hold Applications. */}}
{{- define "argocd.sourceNamespaces" }}
  {{- $names := list }}
  {{- if and .Values.sourceNamespaces (include "argocd.isClusterScoped" .) }}
    {{- range (lookup "v1" "Namespace" "" "").items }}
      {{- if and (not .metadata.deletionTimestamp) (include "argocd.matches" (list .metadata.name $.Values.sourceNamespaces)) }}
        {{- $names = append $names .metadata.name }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- sortAlpha $names | toJson }}
{{- end }}

{{/* (list $ PATTERNS): those of the source namespaces that match. */}}
{{- define "argocd.sourceNamespacesAmong" }}
  {{- $names := list }}
  {{- with $patterns := last . }}
    {{- range include "argocd.sourceNamespaces" (first $) | fromJsonArray }}
      {{- if include "argocd.matches" (list . $patterns) }}{{ $names = append $names . }}{{ end }}
    {{- end }}
  {{- end }}
  {{- toJson $names }}
{{- end }}

{{/* (list NAME PATTERNS): prints something if a glob or a /regular expression/ matches. */}}
{{- define "argocd.matches" }}
  {{- range last . }}
    {{- $glob := regexQuoteMeta . | replace `\*` ".*" | replace `\?` "." | replace `\[!` "[^" | replace `\[` "[" | replace `\]` "]" }}
    {{- if regexMatch (regexMatch "^/.+/$" . | ternary (trimAll "/" .) (printf "^%s$" $glob)) (first $) }}true{{ end }}
  {{- end }}
{{- end }}
