{{/* The manager's variables, from which `gitlab-runner register` makes its entry in config.toml. */}}
{{- define "runner.variables" }}
{{- $spec := .root.Values }}
{{- $helper := "registry.gitlab.com/gitlab-org/ci-cd/gitlab-runner-ubi-images/gitlab-runner-helper-ocp:v18.11.1@sha256:81235e2a50c38dc63d8d358754c22b76d8e16531ed6f5079f4d1a518a1dd93d3" }}
{{- $variables := dict
  "HOME" "/home/gitlab-runner"
  "CONFIG_FILE" "/home/gitlab-runner/.gitlab-runner/config.toml"
  "RUNNER_EXECUTOR" "kubernetes"
  "CI_SERVER_URL" $spec.gitlabUrl
  "CI_SERVER_TLS_CA_FILE" (and $spec.ca "/secrets/ca.crt")
  "CLONE_URL" $spec.cloneURL
  "TEMPLATE_CONFIG_FILE" (and $spec.config "/secrets/template.toml")
  "KUBERNETES_NAMESPACE" ($spec.namespace | default .root.Release.Namespace)
  "KUBERNETES_IMAGE" $spec.buildImage
  "KUBERNETES_HELPER_IMAGE" (coalesce $spec.helperImage $spec.settings.helperImage $helper)
  "CACHE_TYPE" $spec.cacheType
  "CACHE_PATH" $spec.cachePath
  "CACHE_SHARED" $spec.cacheShared
  "CACHE_S3_SERVER_ADDRESS" $spec.s3.server
  "CACHE_S3_BUCKET_NAME" $spec.s3.bucket
  "CACHE_S3_BUCKET_LOCATION" $spec.s3.location
  "CACHE_S3_INSECURE" $spec.s3.insecure
  "CACHE_GCS_BUCKET_NAME" $spec.gcs.bucket
  "GOOGLE_APPLICATION_CREDENTIALS" (and (not $spec.gcs.credentials) $spec.gcs.credentialsFile "/secrets/gcs-keys.json")
  "CACHE_AZURE_CONTAINER_NAME" $spec.azure.container
  "CACHE_AZURE_STORAGE_DOMAIN" $spec.azure.storageDomain
}}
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
