{{- /* A key that is missing is filled from the password that the Secret still has, and all follow one that is replaced. */}}
{{- $login := include "argocd.redisLogin" . | fromJson }}
{{- $password := $login.password | default (randAlphaNum 16) }}
{{- $rules := $login.rules | default (printf "user default on >%s ~* &* +@all\n" $password) }}
apiVersion: v1
kind: Secret
{{ include "argocd.metadata" (dict "root" . "name" (include "argocd.redisSecretName" .)) }}
  annotations:
    opwright.dev/generated-from: '{{ dict "admin.password" $login.changes "auth" $login.changes "users.acl" $login.changes | toJson }}'
    opwright.dev/password-digest: {{ include "argocd.redisDigest" $rules | quote }}
data:
  admin.password: {{ b64enc $password | quote }}
  auth: {{ b64enc $password | quote }}
  auth_username: {{ b64enc "default" | quote }}
  users.acl: {{ b64enc $rules | quote }}

{{/* It has no salt, so it is too short to find a password by. */}}
{{- define "argocd.redisDigest" }}
  {{- sha256sum . | trunc 5 }}
{{- end }}

{{/* What the Secret asks for, as JSON: the `password`, Redis's `rules` with it, and how many `changes` there have been. */}}
{{- define "argocd.redisLogin" }}
  {{- $live := lookup "v1" "Secret" .Release.Namespace (include "argocd.redisSecretName" .) }}
  {{- $annotations := dig "metadata" "annotations" dict $live }}
  {{- $given := list }}
  {{- /* A rule of Redis cannot hold a password with a space. */}}
  {{- range list "auth" "admin.password" }}{{ $given = append $given (dig "data" . "" $live | b64dec | trim | regexFind `^\S+$`) }}{{ end }}
  {{- $rules := dig "data" "users.acl" "" $live | b64dec }}
  {{- $rule := regexFind `(?m)^user default [^>\n]*>\S+` $rules }}
  {{- $inForce := regexFind `>\S+` $rule | trimPrefix ">" }}
  {{- $password := without (compact $given) $inForce | first | default $inForce }}
  {{- if $rule }}{{ $rules = replace $rule (print (trimSuffix $inForce $rule) $password) $rules }}{{ end }}
  {{- $known := get $annotations "opwright.dev/password-digest" }}
  {{- $changes := get (get $annotations "opwright.dev/generated-from" | fromJson) "auth" | int }}
  {{- if and $known $rules (or (and $rule (ne $password $inForce)) (ne $known (include "argocd.redisDigest" $rules))) }}
    {{- $changes = add1 $changes }}
  {{- end }}
  {{- dict "password" $password "rules" $rules "changes" $changes | toJson }}
{{- end }}

{{/* Redis and its clients read the password only as they start. */}}
{{- define "argocd.redisPasswordChanges" }}
  {{- with (include "argocd.redisLogin" . | fromJson).changes }}password {{ . }}{{ end }}
{{- end }}
