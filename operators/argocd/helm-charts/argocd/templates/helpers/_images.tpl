{{/* (list $ PROGRAM IMAGE VERSION). The spec wins over the administrator's setting, and that over the default. */}}
{{- define "argocd.image" }}
  {{- $settings := (first .).Values.settings }}
  {{- $redis := "public.ecr.aws/docker/library/redis@sha256:08ad0b1d280850169a790dba1393ff7a90aef951fc19632cf4d3ce4f78e679ba" }}
  {{- /* Argo CD 3.4.2, Dex 2.45.0, Redis 8.2.3 and HAProxy 3.0.8. */}}
  {{- $choices := get (dict
    "argocd" (list $settings.argocdImage "quay.io/argoproj/argocd@sha256:c612d570cb6d6ff29afb72932c1bfe98a1ecc234df50f8ea4873fb7066e760fc")
    "dex" (list $settings.dexImage "ghcr.io/dexidp/dex@sha256:b8469881d3cb3a73001506f0d3aaefecb9c45d2311c1e0f405d8ac538316c59d")
    "extension" (list $settings.extensionImage "quay.io/argoprojlabs/argocd-extension-installer:v0.0.8")
    "grafana" (list $settings.grafanaImage "docker.io/grafana/grafana:12.3.1")
    "haproxy" (list $settings.haproxyImage "public.ecr.aws/docker/library/haproxy@sha256:e11f034e651603f10a365e5ad5a0321825e18eded9620e40c4f4d6ae58419bfe")
    "redis" (list $settings.redisImage $redis)
    "redisHA" (list $settings.redisHAImage $redis)
  ) (index . 1) }}
  {{- include "common.image" (concat (slice . 2) $choices) }}
{{- end }}

{{/* (list $ COMPONENT): Argo CD's image, for a component that may name its own. */}}
{{- define "argocd.componentImage" }}
  {{- $spec := (first .).Values }}
  {{- $own := last . }}
  {{- include "argocd.image" (list (first .) "argocd" ($own.image | default $spec.image) ($own.version | default $spec.version)) }}
{{- end }}

{{/* (list $ COMPONENT VERSION): "true" if the component is known to run that version of Argo CD or a later one. */}}
{{- define "argocd.isAtLeast" }}
  {{- $image := include "argocd.componentImage" (initial .) }}
  {{- $default := include "argocd.componentImage" (list (dict "Values" (dict "settings" dict)) dict) }}
  {{- $version := regexFind `:v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.[^/]*$` $image | regexFind `[0-9]+\.[0-9]+` }}
  {{- /* A mirror of the default image has its digest. */}}
  {{- if or (hasSuffix (regexFind `@.*` $default) $image) (and $version (semverCompare (print ">=" (last .)) $version)) }}true{{ end }}
{{- end }}
