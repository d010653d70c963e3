{{/* Takes the spec of an ArgoCDExport. The Argo CD operator throws a backup away if it does not know the backend. */}}
{{- define "backup.backend" }}
  {{- $backend := (.storage).backend | default "local" | lower }}
  {{- if not (has $backend (list "local" "aws" "azure" "gcp")) }}
    {{- fail "the ArgoCDExport's spec.storage.backend must be local, aws, azure or gcp" }}
  {{- end }}
  {{- $backend }}
{{- end }}

{{/* (list NAME SPEC) */}}
{{- define "backup.secretName" }}
  {{- ((last .).storage).secretName | default (print (first .) "-export") }}
{{- end }}

{{/*
The spec of a pod that runs two steps of a script, as JSON. The step `argocd` talks to the cluster, and `storage` to the backend.
  root         the context
  name, spec   the ArgoCDExport's
  controller   the pod spec of the application controller, whose account, image and place this pod takes
  script       its text
  steps        their order
*/}}
{{- define "backup.pod" }}
  {{- $main := dict }}
  {{- range .controller.containers }}{{ if eq .name "argocd-application-controller" }}{{ $main = . }}{{ end }}{{ end }}
  {{- $backend := include "backup.backend" .spec }}
  {{- $secret := include "backup.secretName" (list .name .spec) }}

  {{- /* Without this flag, Argo CD silently leaves out the Applications of other namespaces. */}}
  {{- $flags := list }}
  {{- with join " " $main.command | replace "--application-namespaces " "--application-namespaces=" | regexFind `--application-namespaces=\S+` | trimPrefix "--application-namespaces=" }}
    {{- $flags = list (print "--application-namespaces=" .) (print "--applicationset-namespaces=" .) }}
  {{- end }}

  {{- $variables := list (dict "name" "HOME" "value" "/tmp") }}
  {{- range $main.env }}{{ if hasSuffix "_PROXY" (upper .name) }}{{ $variables = append $variables . }}{{ end }}{{ end }}
  {{- $logins := list }}
  {{- if eq $backend "aws" }}
    {{- range $variable, $key := dict "AWS_ACCESS_KEY_ID" "aws.access.key.id" "AWS_SECRET_ACCESS_KEY" "aws.secret.access.key" }}
      {{- $logins = append $logins (dict "name" $variable "valueFrom" (dict "secretKeyRef" (dict "name" $secret "key" $key))) }}
    {{- end }}
  {{- end }}
  {{- $scratch := dict "name" "tmp" "mountPath" "/tmp" }}
  {{- $containers := dict
    "argocd" (dict "image" $main.image "args" $flags "env" $variables "volumeMounts" (list $scratch))
    "storage" (dict "image" (include "backup.image" (list .root .spec $main.image)) "args" (list $backend) "env" (concat $variables $logins)
      "volumeMounts" (list $scratch (dict "name" "backup-storage" "mountPath" "/backups") (dict "name" "secret-storage" "mountPath" "/secrets"))) }}
  {{- range $step, $container := $containers }}
    {{- $_ := merge $container (dict "name" $step "command" (list "bash" "-c" $.script "backup" $step)) (pick $main "imagePullPolicy" "resources" "securityContext") }}
  {{- end }}

  {{- $security := dict "seccompProfile" (dict "type" "RuntimeDefault") }}
  {{- if not (.root.Capabilities.APIVersions.Has "config.openshift.io/v1") }}
    {{- $security = merge $security (dict "runAsUser" 999 "runAsGroup" 999 "fsGroup" 999) }}
  {{- end }}
  {{- $storage := eq $backend "local" | ternary (dict "persistentVolumeClaim" (dict "claimName" .name)) (dict "emptyDir" dict) }}
  {{- pick .controller "serviceAccountName" "nodeSelector" "tolerations" "imagePullSecrets" | merge (dict
    "restartPolicy" "Never"
    "securityContext" $security
    "initContainers" (list (get $containers (first .steps)))
    "containers" (list (get $containers (last .steps)))
    "volumes" (list
      (set $storage "name" "backup-storage")
      (dict "name" "secret-storage" "secret" (dict "secretName" $secret))
      (dict "name" "tmp" "emptyDir" dict))) | toJson }}
{{- end }}

{{/* (list $ SPEC ARGO-CD'S-IMAGE). Only the Argo CD operator's own image has the clouds' programs. */}}
{{- define "backup.image" }}
  {{- $spec := index . 1 }}
  {{- $default := "quay.io/argoprojlabs/argocd-operator-util@sha256:0745934cb55d95c266daa5423ece9c149bb67db99eb2b3d9215597903724c636" }}
  {{- if and (eq (include "backup.backend" $spec) "local") (not $spec.image) (not $spec.version) }}
    {{- last . }}
  {{- else }}
    {{- include "common.image" (list $spec.image $spec.version (first .).Values.settings.backupImage $default) }}
  {{- end }}
{{- end }}
