{{/* (list $ SECRET KEY): the value in base64, or nothing. */}}
{{- define "argocd.secretValue" }}
  {{- dig "data" (last .) "" (lookup "v1" "Secret" (first .).Release.Namespace (index . 1)) }}
{{- end }}

{{/* (list $ SECRET): the digest of its certificate and key, or nothing if it lacks either. */}}
{{- define "argocd.tlsChecksum" }}
  {{- $certificate := include "argocd.secretValue" (append . "tls.crt") }}
  {{- $key := include "argocd.secretValue" (append . "tls.key") }}
  {{- if and $certificate $key }}{{ print (b64dec $certificate) (b64dec $key) | sha256sum }}{{ end }}
{{- end }}

{{- define "argocd.repoTLSChecksum" }}
  {{- include "argocd.tlsChecksum" (list . "argocd-repo-server-tls") }}
{{- end }}

{{- define "argocd.redisTLSChecksum" }}
  {{- include "argocd.tlsChecksum" (list . "argocd-operator-redis-tls") }}
{{- end }}

{{/* Texts that change with the credentials of Redis, and with those of the repository server too. */}}
{{- define "argocd.redisCredentials" }}
  {{- include "argocd.redisTLSChecksum" . }}{{ include "argocd.redisPasswordChanges" . }}
{{- end }}

{{- define "argocd.sharedCredentials" }}
  {{- include "argocd.repoTLSChecksum" . }}{{ include "argocd.redisCredentials" . }}
{{- end }}

{{/* The server's Route as JSON: empty unless it is wanted and exists. */}}
{{- define "argocd.serverRoute" }}
  {{- if and .Values.server.enabled .Values.server.route.enabled (include "argocd.hasRoutes" .) }}
    {{- lookup "route.openshift.io/v1" "Route" .Release.Namespace (include "argocd.name" (list . "server")) | toJson }}
  {{- else }}{}
  {{- end }}
{{- end }}

{{/* Where users reach Argo CD. */}}
{{- define "argocd.url" }}
  {{- $assigned := include "argocd.serverRoute" . | fromJson | dig "spec" "host" "" }}
  {{- $fallback := empty .Values.server.ingress.enabled | ternary (include "argocd.name" (list . "server")) .Release.Name }}
  {{- print "https://" (coalesce .Values.server.host $assigned $fallback) }}
{{- end }}

{{/* Argo CD's cluster Secrets as JSON: `local`, the one for this cluster if any, and `remote`, a count of the others. */}}
{{- define "argocd.clusters" }}
  {{- $found := dict "remote" 0 }}
  {{- range (lookup "v1" "Secret" .Release.Namespace "?argocd.argoproj.io/secret-type=cluster").items }}
    {{- if ne (dig "data" "server" "" . | b64dec) "https://kubernetes.default.svc" }}
      {{- $_ := set $found "remote" (add1 $found.remote) }}
    {{- else if or (not $found.local) (ne .metadata.name (include "argocd.localClusterName" $)) }}
      {{- $_ := set $found "local" . }}
    {{- end }}
  {{- end }}
  {{- toJson $found }}
{{- end }}

{{- define "argocd.localClusterName" }}
  {{- include "argocd.prefix" . }}-default-cluster-config
{{- end }}

{{/* A JSON map from keys of argocd-secret to the references that fill them. */}}
{{- define "argocd.webhookReferences" }}
  {{- $hooks := .Values.webhookSecrets | default dict }}
  {{- $references := dict }}
  {{- range $key, $reference := dict
    "webhook.github.secret" ($hooks.github).webhookSecretRef
    "webhook.gitlab.secret" ($hooks.gitlab).webhookSecretRef
    "webhook.gogs.secret" ($hooks.gogs).webhookSecretRef
    "webhook.bitbucketserver.secret" ($hooks.bitbucketServer).webhookSecretRef
    "webhook.bitbucket.uuid" ($hooks.bitbucket).webhookUUIDSecretRef
    "webhook.azuredevops.username" ($hooks.azureDevOps).usernameSecretRef
    "webhook.azuredevops.password" ($hooks.azureDevOps).passwordSecretRef }}
    {{- if and ($reference).name ($reference).key }}{{ $_ := set $references $key $reference }}{{ end }}
  {{- end }}
  {{- toJson $references }}
{{- end }}
