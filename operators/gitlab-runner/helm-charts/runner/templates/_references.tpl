{{/*
The Secrets, ConfigMaps and account that a Runner names. It fills `.found` with:
  sources    what to mount, each with the file that a key becomes
  contents   their data, of which a change restarts the pod
  problems   why the Runner cannot start
  tokenKey   the key that holds the token
  ignored    the fields that cannot be honoured, each with the reason
  variables  the entries of the `env` ConfigMap
*/}}
{{- define "runner.references" }}
{{- $found := .found }}
{{- $namespace := .root.Release.Namespace }}
{{- $spec := .root.Values }}
{{- $problems := list }}

{{- /* An empty key counts as absent: an early operator wrote an empty `runner-token` into users' Secrets. */}}
{{- $tokens := dict }}
{{- if include "runner.isName" $spec.token }}{{ $tokens = (lookup "v1" "Secret" $namespace $spec.token).data | default dict }}{{ end }}
{{- $isLegacy := get $tokens "runner-registration-token" | b64dec | trim | empty | not }}
{{- if and $isLegacy (get $tokens "runner-token" | b64dec | trim) }}
{{- $problems = append $problems (printf "the Secret %q (spec.token) has both runner-token and runner-registration-token; keep one" $spec.token) }}
{{- end }}
{{- $tokenKey := ternary "runner-registration-token" "runner-token" $isLegacy }}

{{- $wanted := list
  (list "token" "Secret" $spec.token (dict $tokenKey (ternary "REGISTRATION_TOKEN" "CI_SERVER_TOKEN" $isLegacy)))
  (list "ca" "Secret" $spec.ca (dict "tls.crt" "ca.crt"))
  (list "s3.credentials" "Secret" $spec.s3.credentials (dict "accesskey" "CACHE_S3_ACCESS_KEY" "secretkey" "CACHE_S3_SECRET_KEY"))
  (list "gcs.credentials" "Secret" $spec.gcs.credentials (dict "access-id" "CACHE_GCS_ACCESS_ID" "private-key" "CACHE_GCS_PRIVATE_KEY"))
  (list "gcs.credentialsFile" "Secret" (and (not $spec.gcs.credentials) $spec.gcs.credentialsFile) (dict "keys.json" "gcs-keys.json"))
  (list "azure.credentials" "Secret" $spec.azure.credentials (dict "accountName" "CACHE_AZURE_ACCOUNT_NAME" "privateKey" "CACHE_AZURE_ACCOUNT_KEY"))
  (list "config" "ConfigMap" $spec.config (dict "config.toml" "template.toml"))
  (list "env" "ConfigMap" $spec.env dict)
}}
{{- $sources := list }}
{{- $contents := dict }}
{{- range $wanted }}
{{- $field := index . 0 }}{{ $kind := index . 1 }}{{ $name := index . 2 }}{{ $files := index . 3 }}
{{- if not $name }}{{ continue }}{{ end }}
{{- /* It is not shown, for it may be the secret itself. */}}
{{- if not (include "runner.isName" $name) }}
{{- $problems = append $problems (printf "spec.%s must be the name of a %s" $field $kind) }}
{{- continue }}
{{- end }}
{{- $subject := printf "the %s %q (spec.%s)" $kind $name $field }}
{{- $object := lookup "v1" $kind $namespace $name }}
{{- if not $object }}{{ $problems = append $problems (print $subject " does not exist") }}{{ end }}
{{- $data := $object.data | default dict }}
{{- $items := list }}
{{- range $key, $file := $files }}
{{- $items = append $items (dict "key" $key "path" $file) }}
{{- $_ := set $contents $file (get $data $key) }}
{{- if and $object (not (get $data $key)) }}
{{- $problems = append $problems (print $subject " has no key " $key (ternary " or runner-registration-token" "" (eq $field "token"))) }}
{{- end }}
{{- end }}
{{- if $items }}
{{- $sources = append $sources (dict (untitle $kind) (dict "name" $name "items" $items)) }}
{{- else }}
{{- $_ := set $contents "env" $data }}
{{- end }}
{{- end }}

{{- $variables := $contents.env | default dict }}
{{- $ignored := dict }}
{{- if not $problems }}
{{- $registration := $variables.REGISTRATION_TOKEN | default (get $tokens "runner-registration-token" | b64dec) }}
{{- $isAuthentication := or (not $isLegacy) (contains "glrt-" $registration) $variables.CI_SERVER_TOKEN }}
{{- $ignored = include "runner.ignoredFields" (dict "spec" $spec "variables" $variables "isAuthentication" $isAuthentication) | fromJson }}
{{- end }}

{{- /* A first pod would take jobs that it was asked not to. The Deployment tells of an earlier one, whoever made it. */}}
{{- with pick $ignored "locked" "protected" }}
{{- $deployment := lookup "apps/v1" "Deployment" $namespace (print $.root.Release.Name "-runner") }}
{{- if or (not $deployment) $deployment.metadata.deletionTimestamp }}
{{- range . }}{{ $problems = append $problems (print . ", and remove it from the spec to start") }}{{ end }}
{{- end }}
{{- end }}

{{- $account := include "runner.account" .root | fromJson }}
{{- if not (or $account.isProvided (lookup "v1" "ServiceAccount" $namespace $account.name)) }}
{{- $problems = append $problems (printf "the ServiceAccount %q does not exist" $account.name) }}
{{- end }}

{{- $_ := set $found "sources" $sources }}
{{- $_ := set $found "contents" $contents }}
{{- $_ := set $found "problems" $problems }}
{{- $_ := set $found "tokenKey" $tokenKey }}
{{- $_ := set $found "ignored" $ignored }}
{{- $_ := set $found "variables" $variables }}
{{- end }}

{{/* Takes `spec`, `variables` and `isAuthentication`. False is the same as absent, as in GitLab's operator. */}}
{{- define "runner.ignoredFields" }}
{{- $ignored := dict }}
{{- if .isAuthentication }}
{{- range $field, $value := pick .spec "tags" "locked" "runUntagged" "protected" }}
{{- if $value }}{{ $_ := set $ignored $field (printf "spec.%s has no effect with an authentication token: set it in GitLab" $field) }}{{ end }}
{{- end }}
{{- else }}
{{- range list (list "locked" "REGISTER_LOCKED" "true") (list "protected" "REGISTER_ACCESS_LEVEL" "ref_protected") }}
{{- $field := first . }}{{ $variable := index . 1 }}
{{- if and (get $.spec $field) (ne (dig $variable (last .) $.variables) (last .)) }}
{{- $_ := set $ignored $field (printf "spec.%s has no effect beside %s of spec.env: set it there" $field $variable) }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $ignored }}
{{- end }}

{{/* Prints something unless this is a preview. A namespace that was just made has no default account yet. */}}
{{- define "runner.isInCluster" }}
{{- if lookup "v1" "ServiceAccount" .Release.Namespace "default" }}true
{{- else }}{{ dig "metadata" "uid" "" (lookup "apps.gitlab.com/v1beta2" "Runner" .Release.Namespace .Release.Name) }}
{{- end }}
{{- end }}

{{- define "runner.isName" }}
{{- regexFind "^[a-z0-9][-.a-z0-9]*$" (. | default "") }}
{{- end }}

{{/* The first value that would keep gitlab-runner from starting. */}}
{{- define "runner.mistake" }}
{{- if not .Values.gitlabUrl }}spec.gitlabUrl is empty
{{- else if not .Values.token }}spec.token is empty; it must name a Secret
{{- else if not (has (.Values.logLevel | default "info" | lower) (list "trace" "debug" "info" "warn" "warning" "error" "fatal" "panic")) -}}
spec.logLevel must be debug, info, warn, error, fatal or panic
{{- else if not (has (.Values.logFormat | default "runner") (list "runner" "text" "json")) -}}
spec.logFormat must be runner, text or json
{{- else if not (regexMatch `^[-+]?(0|([0-9]*\.?[0-9]+(ns|us|µs|ms|s|m|h))+)$` (.Values.connectionMaxAge | default "0")) -}}
spec.connectionMaxAge must be a duration, such as 15m
{{- end }}
{{- end }}
