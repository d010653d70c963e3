{{- /*
credentials.yaml writes the certificates once. When two thirds of the life of one that an operator made are over, it is
written from here for one revision. The authority keeps its name and key, so clients that have its old certificate
accept the server's new one.
*/}}
{{- $due := include "argocd.dueCertificates" . | fromJson }}
{{- $prefix := include "argocd.prefix" . }}
{{- $authority := (lookup "v1" "Secret" .Release.Namespace (print $prefix "-ca")).data }}
{{- with $due.authority }}
  {{- $made := genCAWithKey .commonName 3650 (get $authority "tls.key" | b64dec) }}
  {{- $authority = dict "tls.crt" (b64enc $made.Cert) "tls.key" (get $authority "tls.key") }}
  {{- include "argocd.authoritySecret" (list $ $authority) }}
{{- end }}
{{- if $due.copy }}
  {{- include "argocd.authorityConfigMap" (list . $authority) }}
{{- end }}
{{- with $due.server }}
  {{- include "argocd.certificateSecret" (list $ (include "argocd.signCertificate" (list $ .dnsNames $authority) | fromJson)) }}
{{- end }}
