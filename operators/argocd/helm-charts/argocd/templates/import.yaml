{{- $export := include "argocd.exportToImport" . | fromJson }}
{{- if and $export (include "argocd.mayImport" .) }}
{{- if not .Values.controller.enabled }}{{ fail "spec.import needs the application controller's account, and spec.controller.enabled is false" }}{{ end }}
{{- $name := include "argocd.name" (list . "import") }}
{{- $controller := (include "argocd.controller.pods" . | fromYaml).template.spec }}
{{- $pod := dict "root" . "name" $export.metadata.name "spec" ($export.spec | default dict) "controller" $controller
  "script" (.Files.Get "scripts/import") "steps" (list "storage" "argocd") }}
apiVersion: batch/v1
kind: Job
{{ include "argocd.metadata" (dict "root" . "name" $name "component" "import") }}
spec:
  template:
    metadata:
      labels: {app.kubernetes.io/name: {{ toJson $name }}}
    spec: {{ include "backup.pod" $pod }}
{{- end }}

{{/* The ArgoCDExport that `import` names as JSON, or an empty map. */}}
{{- define "argocd.exportToImport" }}
  {{- $import := .Values.import | default dict }}
  {{- $isNamed := and (regexMatch `^[-.a-z0-9]+$` ($import.name | default "")) (regexMatch `^[-a-z0-9]*$` ($import.namespace | default "")) }}
  {{- if $isNamed }}
    {{- lookup "argoproj.io/v1alpha1" "ArgoCDExport" ($import.namespace | default .Release.Namespace) $import.name | toJson }}
  {{- else }}{}
  {{- end }}
{{- end }}

{{/*
"true" unless the instance ran with `import` before this chart served it. The backup is then likely to be older than
what the instance holds. An annotation of argocd-cm keeps the answer.
*/}}
{{- define "argocd.mayImport" }}
  {{- if not .Values.import }}true
  {{- else if dig "metadata" "annotations" "opwright.dev/may-import" "" (lookup "v1" "ConfigMap" .Release.Namespace "argocd-cm") }}true
  {{- else if not (include "argocd.hasWorkload" .) }}true
  {{- end }}
{{- end }}
