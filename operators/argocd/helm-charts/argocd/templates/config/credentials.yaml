{{- /*
The administrator's password, the session key and the certificates, with all that is derived from them. Drawn values are known only in
this file until their Secret exists, and what exists wins over what is drawn.
*/}}
{{- $prefix := include "argocd.prefix" . }}
{{- $drawn := dict "password" (randAlphaNum 32) "sessionKey" (randAlphaNum 20) "grafanaKey" (randAlphaNum 20) }}
{{- $password := include "argocd.secretValue" (list . (print $prefix "-cluster") "admin.password") | b64dec | default $drawn.password }}

{{- $authority := (lookup "v1" "Secret" .Release.Namespace (print $prefix "-ca")).data }}
{{- if not $authority }}
  {{- $made := genCA (print "argocd-operator@" $prefix) 3650 }}
  {{- $authority = dict "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key) }}
{{- end }}
{{- $certificate := (lookup "v1" "Secret" .Release.Namespace (print $prefix "-tls")).data }}
{{- if not $certificate }}
  {{- $qualified := printf "%s.%s.svc.%s" .Release.Name .Release.Namespace (.Values.clusterDomain | default "cluster.local") }}
  {{- $hosts := list .Release.Name (include "argocd.name" (list . "grpc")) $qualified }}
  {{- $certificate = include "argocd.signCertificate" (list . $hosts $authority) | fromJson }}
{{- end }}
apiVersion: v1
kind: Secret
{{ include "argocd.metadata" (dict "root" . "suffix" "cluster") }}
data:
  admin.password: {{ b64enc $password | quote }}
{{- $due := include "argocd.dueCertificates" . | fromJson }}
{{- if not $due.authority }}{{ include "argocd.authoritySecret" (list . $authority) }}{{ end }}
{{- if not $due.copy }}{{ include "argocd.authorityConfigMap" (list . $authority) }}{{ end }}
{{- if not $due.server }}{{ include "argocd.certificateSecret" (list . $certificate) }}{{ end }}
{{- $tokens := include "argocd.tokens" (list . $drawn.sessionKey) | fromJson }}
{{- range $tokens.secrets }}
---
{{ . }}
{{- end }}
---
{{- $login := trimSuffix "\n" $password | trunc 72 }}
{{- $history := include "argocd.passwordHistory" (list . $login $drawn.sessionKey) | fromJson }}
{{- /* Argo CD ends the sessions from before this time. Earlier readings of the clock are replayed, so each change adds one. */}}
{{- $changedAt := now }}
{{- range until (int $history.changes) }}{{ $changedAt = now }}{{ end }}
apiVersion: v1
kind: Secret
{{ include "argocd.metadata" (dict "root" . "name" "argocd-secret") }}
  annotations:
    {{- /* The count has a line of its own: a line that also holds something drawn may change without a revision. */}}
    opwright.dev/generated-from: '{"admin.password": {{ int $history.changes }}, "admin.passwordMtime": {{ int $history.changes }}}'
    opwright.dev/password-digest: {{ quote $history.digest }}
    {{- with $tokens.issued }}
    opwright.dev/issued-tokens: {{ toJson . | toJson }}
    opwright.dev/generate-once: {{ join "," $tokens.settled | toJson }}
    {{- end }}
data:
  admin.password: {{ bcrypt $login | b64enc | quote }}
  admin.passwordMtime: {{ dateInZone "2006-01-02T15:04:05Z" $changedAt "UTC" | b64enc | quote }}
  server.secretkey: {{ b64enc $drawn.sessionKey | quote }}
  tls.crt: {{ get $certificate "tls.crt" | quote }}
  tls.key: {{ get $certificate "tls.key" | quote }}
  {{- with include "argocd.dexToken" . }}
  oidc.dex.clientSecret: {{ quote . }}
  {{- end }}
  {{- range $key, $reference := include "argocd.webhookReferences" . | fromJson }}
  {{- /* Without a value Argo CD accepts unsigned calls. So a missing source leaves the last one, or one that nobody knows. */}}
  {{- $given := include "argocd.secretValue" (list $ $reference.name $reference.key) }}
  {{ $key }}: {{ or $given (include "argocd.secretValue" (list $ "argocd-secret" $key)) (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
  {{- range $key, $list := $tokens.lists }}
  {{ toJson $key }}: {{ b64enc $list | quote }}
  {{- end }}
  {{- range include "argocd.keysOfRemovedAccounts" . | fromJsonArray }}
  {{ toJson . }}: ""
  {{- end }}
{{- if .Values.grafana.enabled }}
---
{{ include "argocd.grafana" (dict "root" . "password" $password "secretKey" $drawn.grafanaKey) }}
{{- end }}
