{{/* As JSON, what is known of the `authority` and of the `server`'s certificate if each is due, and whether the authority's `copy` is. */}}
{{- define "argocd.dueCertificates" }}
  {{- $prefix := include "argocd.prefix" . }}
  {{- $signer := lookup "v1" "Secret" .Release.Namespace (print $prefix "-ca") }}
  {{- $signed := lookup "v1" "Secret" .Release.Namespace (print $prefix "-tls") }}
  {{- $authority := dig "data" "tls.crt" "" $signer | b64dec | readCert }}
  {{- $server := dig "data" "tls.crt" "" $signed | b64dec | readCert }}
  {{- $due := dict }}
  {{- if and $authority (dig "data" "tls.key" "" $signer) }}
    {{- $isOurs := and (include "argocd.isGenerated" $signer) (hasPrefix "argocd-operator" $authority.commonName) (eq $authority.commonName $authority.issuer) }}
    {{- if and $isOurs (include "argocd.isDue" (list $authority.notBefore $authority.notAfter)) }}
      {{- $_ := set $due "authority" $authority }}
      {{- $copy := lookup "v1" "ConfigMap" .Release.Namespace (.Values.tls.ca.configMapName | default (include "argocd.name" (list . "ca"))) }}
      {{- $_ := set $due "copy" (or (not $copy) (include "argocd.isGenerated" $copy)) }}
    {{- end }}
    {{- $isOurs = and $server (include "argocd.isGenerated" $signed) (eq $server.commonName (print $prefix "-tls")) (eq $server.issuer $authority.commonName) }}
    {{- if and $isOurs (include "argocd.isDue" (list $server.notBefore $server.notAfter)) }}{{ $_ := set $due "server" $server }}{{ end }}
  {{- end }}
  {{- toJson $due }}
{{- end }}

{{/* An object that is written once gets no label when it is adopted, but keeps the Argo CD operator's owner reference. */}}
{{- define "argocd.isGenerated" }}
  {{- include "common.isOurs" . }}
  {{- range dig "metadata" "ownerReferences" list . }}{{ if eq .kind "ArgoCD" }}true{{ end }}{{ end }}
{{- end }}

{{/* (list $ HOSTS AUTHORITY): the data of the server's Secret, as JSON. */}}
{{- define "argocd.signCertificate" }}
  {{- $signer := buildCustomCert (get (last .) "tls.crt") (get (last .) "tls.key") }}
  {{- $made := genSignedCert (print (include "argocd.prefix" (first .)) "-tls") nil (index . 1) 3650 $signer }}
  {{- dict "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key) | toJson }}
{{- end }}

{{/* Each takes (list $ DATA), with the data of a Secret. */}}
{{- define "argocd.authoritySecret" }}
---
apiVersion: v1
kind: Secret
{{ include "argocd.metadata" (dict "root" (first .) "suffix" "ca") }}
type: kubernetes.io/tls
data:
  ca.crt: {{ get (last .) "tls.crt" | quote }}
  tls.crt: {{ get (last .) "tls.crt" | quote }}
  tls.key: {{ get (last .) "tls.key" | quote }}
{{- end }}

{{- define "argocd.authorityConfigMap" }}
---
apiVersion: v1
kind: ConfigMap
{{ include "argocd.metadata" (dict "root" (first .) "name" (first .).Values.tls.ca.configMapName "suffix" "ca") }}
data:
  tls.crt: {{ get (last .) "tls.crt" | b64dec | toJson }}
{{- end }}

{{- define "argocd.certificateSecret" }}
---
apiVersion: v1
kind: Secret
{{ include "argocd.metadata" (dict "root" (first .) "suffix" "tls") }}
type: kubernetes.io/tls
data:
  tls.crt: {{ get (last .) "tls.crt" | quote }}
  tls.key: {{ get (last .) "tls.key" | quote }}
{{- end }}
