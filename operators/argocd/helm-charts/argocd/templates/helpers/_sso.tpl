{{/* Dex's settings as JSON; empty if it is off. A top-level `dex` with something to do is v1alpha1's way, and wins. */}}
{{- define "argocd.dex" }}
  {{- if or (.Values.dex).config (.Values.dex).openShiftOAuth }}
    {{- toJson .Values.dex }}
  {{- else if eq ((.Values.sso).provider | default "" | lower) "dex" }}
    {{- .Values.sso.dex | default dict | toJson }}
  {{- else }}{}
  {{- end }}
{{- end }}

{{/* What is wrong with the single sign-on settings, or nothing. */}}
{{- define "argocd.ssoMistake" }}
  {{- $dex := include "argocd.dex" . | fromJson }}
  {{- $sso := .Values.sso | default dict }}
  {{- $provider := $sso.provider | default "" | lower }}
  {{- if or (and (eq $provider "keycloak") (not $dex)) (kindIs "map" $sso.keycloak) $sso.image $sso.version $sso.resources (kindIs "bool" $sso.verifyTLS) -}}
    keycloak is no longer supported: remove its settings from spec.sso, and use dex or spec.oidcConfig
  {{- else if or $dex.config $dex.openShiftOAuth }}
    {{- if and $dex.openShiftOAuth ($dex.config | default "" | fromYaml).Error -}}
      the dex config must be a YAML map when openShiftOAuth is set
    {{- end }}
  {{- else if eq $provider "dex" -}}
    spec.sso.dex needs config or openShiftOAuth
  {{- else if kindIs "map" .Values.sso -}}
    spec.sso.provider must be dex
  {{- end }}
{{- end }}

{{/* The value of dex.config. With OpenShift's connector, the keys of the user's config win. */}}
{{- define "argocd.dexConfig" }}
  {{- $dex := include "argocd.dex" . | fromJson }}
  {{- if $dex.openShiftOAuth }}
    {{- $connector := dict "type" "openshift" "id" "openshift" "name" "OpenShift" "config" (dict
      "issuer" "https://kubernetes.default.svc"
      "clientID" (printf "system:serviceaccount:%s:%s" .Release.Namespace (include "argocd.name" (list . "argocd-dex-server")))
      "clientSecret" "$oidc.dex.clientSecret"
      "redirectURI" (include "argocd.dexRedirect" .)
      "insecureCA" true
      "groups" ($dex.groups | default list)) }}
    {{- $config := dict "connectors" (list $connector) }}
    {{- range $key, $value := $dex.config | default "" | fromYaml }}{{ $_ := set $config $key $value }}{{ end }}
    {{- toYaml $config }}{{ "\n" }}
  {{- else }}
    {{- $dex.config | default "" }}
  {{- end }}
{{- end }}

{{- define "argocd.dexRedirect" }}
  {{- include "argocd.url" . }}/api/dex/callback
{{- end }}

{{/* The token of Dex's service account in base64, once Kubernetes has issued it. */}}
{{- define "argocd.dexToken" }}
  {{- if (include "argocd.dex" . | fromJson).openShiftOAuth }}
    {{- include "argocd.secretValue" (list . (include "argocd.name" (list . "dex-server-token")) "token") }}
  {{- end }}
{{- end }}
