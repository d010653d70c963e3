{{/*
What the spec says of the [[runners]] table: each field with its key in the table, its variable and its value.
A Secret's values reach the program by files, so here the Secret's name stands for them.
*/}}
{{- define "runner.settings" }}
{{- $spec := .Values }}
{{- $rows := list
  (list "gitlabUrl" "url" "CI_SERVER_URL" $spec.gitlabUrl)
  (list "ca" "tls-ca-file" "CI_SERVER_TLS_CA_FILE" (and $spec.ca "/secrets/ca.crt"))
  (list "cloneURL" "clone_url" "CLONE_URL" $spec.cloneURL)
  (list "namespace" "kubernetes.namespace" "KUBERNETES_NAMESPACE" $spec.namespace)
  (list "buildImage" "kubernetes.image" "KUBERNETES_IMAGE" $spec.buildImage)
  (list "helperImage" "kubernetes.helper_image" "KUBERNETES_HELPER_IMAGE" $spec.helperImage)
  (list "cacheType" "cache.Type" "CACHE_TYPE" $spec.cacheType)
  (list "cachePath" "cache.Path" "CACHE_PATH" $spec.cachePath)
  (list "cacheShared" "cache.Shared" "CACHE_SHARED" $spec.cacheShared)
  (list "s3.server" "cache.s3.ServerAddress" "CACHE_S3_SERVER_ADDRESS" $spec.s3.server)
  (list "s3.bucket" "cache.s3.BucketName" "CACHE_S3_BUCKET_NAME" $spec.s3.bucket)
  (list "s3.location" "cache.s3.BucketLocation" "CACHE_S3_BUCKET_LOCATION" $spec.s3.location)
  (list "s3.insecure" "cache.s3.Insecure" "CACHE_S3_INSECURE" $spec.s3.insecure)
  (list "s3.credentials" "cache.s3.AccessKey" "" $spec.s3.credentials)
  (list "gcs.bucket" "cache.gcs.BucketName" "CACHE_GCS_BUCKET_NAME" $spec.gcs.bucket)
  (list "gcs.credentials" "cache.gcs.AccessID" "" $spec.gcs.credentials)
  (list "gcs.credentialsFile" "cache.gcs.CredentialsFile" "GOOGLE_APPLICATION_CREDENTIALS"
    (and (not $spec.gcs.credentials) $spec.gcs.credentialsFile "/secrets/gcs-keys.json"))
  (list "azure.container" "cache.azure.ContainerName" "CACHE_AZURE_CONTAINER_NAME" $spec.azure.container)
  (list "azure.storageDomain" "cache.azure.StorageDomain" "CACHE_AZURE_STORAGE_DOMAIN" $spec.azure.storageDomain)
  (list "azure.credentials" "cache.azure.AccountName" "" $spec.azure.credentials)
}}
{{- $settings := list }}
{{- range $rows }}
{{- $settings = append $settings (dict "field" (index . 0) "key" (index . 1) "variable" (index . 2) "value" (index . 3)) }}
{{- end }}
{{- toJson $settings }}
{{- end }}

{{/* The manager's variables, from which `gitlab-runner register` makes its entry in config.toml. */}}
{{- define "runner.variables" }}
{{- $spec := .root.Values }}
{{- $helper := "registry.gitlab.com/gitlab-org/ci-cd/gitlab-runner-ubi-images/gitlab-runner-helper-ocp:v18.11.1@sha256:81235e2a50c38dc63d8d358754c22b76d8e16531ed6f5079f4d1a518a1dd93d3" }}
{{- $template := dict }}
{{- include "runner.template" (dict "root" .root "into" $template) }}
{{- $given := $template.runner }}
{{- $choosesHelper := or (get $given "kubernetes.helper_image") (get $given "kubernetes.helper_image_flavor") .found.variables.KUBERNETES_HELPER_IMAGE_FLAVOR }}
{{- /* A variable beats the template, so a default is left out where the template has a value. */}}
{{- $variables := dict
  "HOME" "/home/gitlab-runner"
  "CONFIG_FILE" "/home/gitlab-runner/.gitlab-runner/config.toml"
  "TEMPLATE_CONFIG_FILE" (and $spec.config "/secrets/template.toml")
  "RUNNER_EXECUTOR" (and (not $given.executor) "kubernetes")
  "KUBERNETES_NAMESPACE" (and (not (get $given "kubernetes.namespace")) .root.Release.Namespace)
  "KUBERNETES_HELPER_IMAGE" (and (not $choosesHelper) ($spec.settings.helperImage | default $helper))
}}
{{- /* The program's own default, the pod's name, would beat the template too. */}}
{{- $_ := set $variables "RUNNER_NAME" $given.name }}
{{- range include "runner.settings" .root | fromJsonArray }}
{{- if and .variable .value }}{{ $_ := set $variables .variable .value }}{{ end }}
{{- end }}
{{- /* With an authentication token GitLab keeps these, and `register` refuses them. */}}
{{- if eq .found.tokenKey "runner-registration-token" }}
{{- $_ := set $variables "RUNNER_TAG_LIST" $spec.tags }}
{{- $_ := set $variables "REGISTER_LOCKED" ($spec.locked | default "false") }}
{{- $_ := set $variables "REGISTER_RUN_UNTAGGED" (or $spec.runUntagged (not $spec.tags) "false") }}
{{- $_ := set $variables "REGISTER_ACCESS_LEVEL" (and $spec.protected "ref_protected") }}
{{- end }}
{{- /* `env` would beat the user's `envFrom`, and Kubernetes would expand `$(NAME)` in it. */}}
{{- range $name, $value := $variables }}
{{- if and $value (not (hasKey $.found.variables $name)) }}
- name: {{ $name }}
  value: {{ toString $value | replace "$" "$$" | quote }}
{{- end }}
{{- end }}
{{- end }}
