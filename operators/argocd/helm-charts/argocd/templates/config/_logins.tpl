{{/*
(list $ PASSWORD DRAWN-SESSION-KEY), as JSON: `changes`, how often the administrator's password was replaced in its
Secret, and the `digest` that tells the next time. Each change has the hash written once more, so a password that was
set in Argo CD lasts until the next. The session key salts the digest, and a new key is no change.
*/}}
{{- define "argocd.passwordHistory" }}
  {{- $live := lookup "v1" "Secret" (first .).Release.Namespace "argocd-secret" }}
  {{- $annotations := dig "metadata" "annotations" dict $live }}
  {{- $salt := dig "data" "server.secretkey" "" $live | b64dec | default (last .) }}
  {{- $saltName := sha256sum $salt | trunc 8 }}
  {{- $digest := printf "%s:%s" $saltName (print $salt (index . 1) | sha256sum) }}
  {{- $known := get $annotations "opwright.dev/password-digest" }}
  {{- $changes := get (get $annotations "opwright.dev/generated-from" | fromJson) "admin.password" | int }}
  {{- if and (hasPrefix $saltName $known) (ne $known $digest) }}{{ $changes = add1 $changes }}{{ end }}
  {{- dict "changes" $changes "digest" $digest | toJson }}
{{- end }}

{{/* The names of the accounts that the spec asks for, as JSON. */}}
{{- define "argocd.accounts" }}
  {{- $names := list }}
  {{- range .Values.localUsers }}{{ $names = append $names .name }}{{ end }}
  {{- range $key, $_ := .Values.extraConfig }}
    {{- if hasPrefix "accounts." $key }}{{ $names = append $names (trimPrefix "accounts." $key | trimSuffix ".enabled") }}{{ end }}
  {{- end }}
  {{- uniq $names | toJson }}
{{- end }}

{{/*
The keys of argocd-secret that hold passwords and tokens of accounts which are leaving argocd-cm, as JSON. They would
come back into force with a later account of the same name. Writing them makes them ours, and the next revision drops them.
*/}}
{{- define "argocd.keysOfRemovedAccounts" }}
  {{- $staying := include "argocd.accounts" . | fromJsonArray }}
  {{- $stored := (lookup "v1" "Secret" .Release.Namespace "argocd-secret").data | default dict }}
  {{- $keys := list }}
  {{- range $account, $_ := (lookup "v1" "ConfigMap" .Release.Namespace "argocd-cm").data }}
    {{- if and (hasPrefix "accounts." $account) (not (has (trimPrefix "accounts." $account) $staying)) }}
      {{- $keys = concat $keys (pick $stored (print $account ".password") (print $account ".passwordMtime") (print $account ".tokens") | keys) }}
    {{- end }}
  {{- end }}
  {{- sortAlpha $keys | toJson }}
{{- end }}
