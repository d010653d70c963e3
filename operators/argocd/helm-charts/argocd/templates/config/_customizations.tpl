{{/* The keys of argocd-cm for health checks, actions and ignored differences, as JSON. */}}
{{- define "argocd.customizations" }}
  {{- $spec := .Values }}
  {{- $entries := list }}
  {{- range $spec.resourceHealthChecks }}{{ $entries = append $entries (list . "health" "health.lua" (.check | default "")) }}{{ end }}
  {{- range $spec.resourceActions }}{{ $entries = append $entries (list . "actions" "actions" (.action | default "")) }}{{ end }}
  {{- range ($spec.resourceIgnoreDifferences).resourceIdentifiers }}
    {{- $entries = append $entries (list . "ignoreDifferences" "ignoreDifferences" (include "argocd.ignoredDifferences" (.customization | default dict))) }}
  {{- end }}

  {{- $data := dict }}
  {{- with ($spec.resourceIgnoreDifferences).all }}
    {{- $_ := set $data "resource.customizations.ignoreDifferences.all" (include "argocd.ignoredDifferences" .) }}
  {{- end }}
  {{- /* No key of a ConfigMap can hold a wildcard. Argo CD reads those from one document. */}}
  {{- $document := dict }}
  {{- range $entries }}
    {{- $name := append (compact (list (first .).group)) ((first .).kind | default "") }}
    {{- if regexMatch `^[-.\w]*$` (join "_" $name) }}
      {{- $_ := set $data (printf "resource.customizations.%s.%s" (index . 1) (join "_" $name)) (last .) }}
    {{- else }}
      {{- $_ := set $document (join "/" $name) (set (get $document (join "/" $name) | default dict) (index . 2) (last .)) }}
    {{- end }}
  {{- end }}
  {{- if $document }}
    {{- $given := get ($spec.extraConfig | default dict) "resource.customizations" | fromYaml }}
    {{- if $given.Error }}{{ fail "resource.customizations of spec.extraConfig is not a YAML map" }}{{ end }}
    {{- $_ := set $data "resource.customizations" (print (mergeOverwrite $document $given | toYaml) "\n") }}
  {{- end }}
  {{- toJson $data }}
{{- end }}

{{- define "argocd.ignoredDifferences" }}
  {{- dict
    "jqpathexpressions" (.jqPathExpressions | default list)
    "jsonpointers" (.jsonPointers | default list)
    "managedfieldsmanagers" (.managedFieldsManagers | default list) | toYaml }}{{ "\n" }}
{{- end }}
