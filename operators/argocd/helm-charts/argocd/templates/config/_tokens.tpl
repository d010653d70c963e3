{{/*
The API tokens of `localUsers`. Argo CD accepts a token that its session key has signed, while the token's ID is in the
account's list in argocd-secret. Argo CD edits that list too, so one revision writes it and the next lets go of it.
*/}}

{{/* A JSON map from each user who is to have a token to its `lifetime`, in `seconds` too, and whether it `renews`. */}}
{{- define "argocd.tokenHolders" }}
  {{- $holders := dict }}
  {{- range .Values.localUsers }}
    {{- $isElsewhere := hasKey ($.Values.extraConfig | default dict) (print "accounts." .name) }}
    {{- if and (include "argocd.wantsToken" .) (include "argocd.mayHoldToken" .name) (not $isElsewhere) }}
      {{- $lifetime := trim (.tokenLifetime | default "") | default "0" }}
      {{- $seconds := include "argocd.seconds" (list "the tokenLifetime of spec.localUsers" $lifetime) | int64 }}
      {{- if and (lt $seconds 10) (regexMatch "[1-9]" $lifetime) }}
        {{- fail "the tokenLifetime of spec.localUsers must be 0 or at least 10s" }}
      {{- end }}
      {{- $renews := ne (toString .autoRenewToken) "false" }}
      {{- $_ := set $holders .name (dict "lifetime" (eq $seconds 0 | ternary "0h" $lifetime) "seconds" $seconds "renews" $renews) }}
    {{- end }}
  {{- end }}
  {{- toJson $holders }}
{{- end }}

{{- define "argocd.wantsToken" }}
  {{- if and (ne (toString .enabled) "false") (ne (toString .apiKey) "false") }}true{{ end }}
{{- end }}

{{/* The name must do for a Secret, and Argo CD keeps the tokens of `admin` elsewhere. */}}
{{- define "argocd.mayHoldToken" }}
  {{- if and (regexMatch `^[a-z0-9]([-a-z0-9]{0,230}[a-z0-9])?$` .) (ne . "admin") }}true{{ end }}
{{- end }}

{{/* The claims of a token as JSON, and none for any other text. */}}
{{- define "argocd.claims" }}
  {{- $payload := regexFind `\.[-\w]+\.` . | trimAll "." | replace "-" "+" | replace "_" "/" }}
  {{- $padding := mod (sub 4 (mod (len $payload) 4)) 4 | int }}
  {{- omit (print $payload (repeat $padding "=") | b64dec | fromJson) "Error" | toJson }}
{{- end }}

{{/*
(list $ DRAWN-SESSION-KEY), as JSON. It draws, so it is called once.
  secrets   the users' Secrets, as YAML
  lists     the accounts' lists, by their keys in argocd-secret
  settled   those keys whose live value stays
  issued    the IDs in each list that are ours
*/}}
{{- define "argocd.tokens" }}
  {{- $root := first . }}
  {{- $shared := lookup "v1" "Secret" $root.Release.Namespace "argocd-secret" }}
  {{- $sessionKey := dig "data" "server.secretkey" "" $shared | b64dec | default (last .) }}
  {{- $issued := dig "metadata" "annotations" "opwright.dev/issued-tokens" "{}" $shared | fromJson }}
  {{- $holders := include "argocd.tokenHolders" $root | fromJson }}
  {{- $plan := dict "secrets" list "lists" dict "settled" list "issued" dict }}
  {{- range $name := include "argocd.accounts" $root | fromJsonArray }}
    {{- $key := printf "accounts.%s.tokens" $name }}
    {{- /* A list that the Argo CD operator wrote would go in a take-over if the chart left it out. */}}
    {{- if or (hasKey $holders $name) (dig "data" $key "" $shared) }}
      {{- $listed := dict }}
      {{- range dig "data" $key "" $shared | b64dec | fromJsonArray }}
        {{- if kindIs "map" . }}{{ $_ := set $listed (toString .id) . }}{{ end }}
      {{- end }}
      {{- $account := dict "root" $root "name" $name "shared" $shared "sessionKey" $sessionKey "holder" (get $holders $name)
        "listed" (deepCopy $listed) "ours" (get $issued $name | default list) }}
      {{- if $account.holder }}
        {{- $_ := set $plan "secrets" (append $plan.secrets (include "argocd.tokenSecret" $account)) }}
      {{- else }}
        {{- range $account.ours }}{{ $_ := unset $account.listed . }}{{ end }}
      {{- end }}
      {{- $ours := list }}
      {{- range $account.ours }}{{ if hasKey $account.listed . }}{{ $ours = append $ours . }}{{ end }}{{ end }}
      {{- $_ := set $plan.issued $name (uniq $ours) }}
      {{- if deepEqual $listed $account.listed }}
        {{- /* Argo CD removes the key with its last token. A repair must not bring that token back. */}}
        {{- $_ := set $plan.lists $key "[]" }}
        {{- $_ := set $plan "settled" (append $plan.settled $key) }}
      {{- else }}
        {{- $_ := set $plan.lists $key (values $account.listed | toJson) }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- toJson $plan }}
{{- end }}

{{/* Prints the Secret of an account of `argocd.tokens`, and brings the account's `listed` and `ours` up to date. */}}
{{- define "argocd.tokenSecret" }}
{{- $secretName := print .name "-local-user" }}
{{- $live := lookup "v1" "Secret" .root.Release.Namespace $secretName }}
{{- $token := dig "data" "apiToken" "" $live | b64dec }}
{{- $claims := include "argocd.claims" $token | fromJson }}
{{- $seconds := int64 .holder.seconds }}
{{- $_ := set . "ours" (append .ours (toString $claims.jti)) }}

{{- /* A deleted Secret is repaired before the chart runs, and only its UID tells. A restore changes the other UID too. */}}
{{- $place := dict "own" (dig "metadata" "uid" "" $live) "shared" (dig "metadata" "uid" "" .shared) "key" (sha256sum .sessionKey | trunc 8) }}
{{- $was := dig "metadata" "annotations" "opwright.dev/issued-in" (toJson $place) $live | fromJson }}
{{- $wasDeleted := and (eq (toString $was.shared) $place.shared) (ne (toString $was.own) $place.own) }}
{{- $hasItsLifetime := eq $seconds (empty $claims.exp | ternary 0 (sub $claims.exp $claims.iat)) }}
{{- $isValid := and (hasKey .listed (toString $claims.jti)) $hasItsLifetime (eq (toString $was.key) $place.key) (not $wasDeleted) }}
{{- $isDue := and $isValid .holder.renews $seconds (include "argocd.isDue" (list $claims.iat $claims.exp)) }}

{{- $annotations := dict "opwright.dev/disposable" "true" }}
{{- if and $isValid (not $isDue) }}
  {{- $_ := set $annotations "opwright.dev/issued-in" (toJson $place) }}
{{- else }}
  {{- /* A renewed token lasts until it expires, so that its users have time to read the next. */}}
  {{- range $id := .ours }}
    {{- if or (not $isDue) (hasPassed (dig $id "exp" 0 $.listed | int64)) }}{{ $_ := unset $.listed $id }}{{ end }}
  {{- end }}
  {{- /* The ID is not drawn, as a draw in a loop may pass from one user to another. */}}
  {{- $id := print .sessionKey " " .name " " .root.Release.Revision | sha256sum | trunc 32 }}
  {{- $token = genJWT (dict "iss" "argocd" "sub" (print .name ":apiKey") "jti" $id) .sessionKey $seconds }}
  {{- $claims = include "argocd.claims" $token | fromJson }}
  {{- /* The time of its renewal is awaited from now on, however late the next revision comes. */}}
  {{- if and .holder.renews $seconds }}{{ $_ := include "argocd.isDue" (list $claims.iat $claims.exp) }}{{ end }}
  {{- $_ := set .listed $id (set (pick $claims "iat" "exp") "id" $id) }}
  {{- $_ := set . "ours" (append .ours $id) }}
{{- end -}}
apiVersion: v1
kind: Secret
{{ include "argocd.metadata" (dict "root" .root "name" $secretName "component" "local-users" "annotations" $annotations) }}
data:
  apiToken: {{ b64enc $token | quote }}
  autoRenew: {{ toString .holder.renews | b64enc | quote }}
  expAt: {{ int64 $claims.exp | toString | b64enc | quote }}
  tokenLifetime: {{ b64enc .holder.lifetime | quote }}
  user: {{ b64enc .name | quote }}
{{- end }}
