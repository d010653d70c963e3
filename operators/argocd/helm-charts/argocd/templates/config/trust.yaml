{{- /*
The Git hosts that Argo CD trusts are seeds. When the spec changes them, their ConfigMap is written from here for one
revision: what has left the spec goes, what has come is added, and the users' own entries stay.
*/}}
{{- range $name, $data := include "argocd.revisedTrust" . | fromJson }}
---
apiVersion: v1
kind: ConfigMap
{{ include "argocd.metadata" (dict "root" $ "name" $name) }}
data: {{ toJson $data }}
{{- end }}

{{- define "argocd.knownHosts" }}
  {{- $hosts := .Values.initialSSHKnownHosts }}
  {{- if not $hosts.excludedefaulthosts }}{{ .Files.Get "files/ssh_known_hosts" }}{{ end }}
  {{- $hosts.keys | default "" }}
{{- end }}

{{/* The digest of a line of known hosts, without the spacing and the comment that Argo CD may rewrite. */}}
{{- define "argocd.hostKeyDigest" }}
  {{- $line := regexReplaceAll `\s+` (trim .) " " }}
  {{- regexFind `^.*? AAAA\S*` $line | default $line | sha256sum | trunc 12 }}
{{- end }}

{{/* Digests of what the spec trusts, as JSON. An annotation of argocd-cm keeps them for the next revision. */}}
{{- define "argocd.trustDigests" }}
  {{- $hosts := list }}
  {{- range include "argocd.knownHosts" . | splitList "\n" | compact }}{{ $hosts = append $hosts (include "argocd.hostKeyDigest" .) }}{{ end }}
  {{- $certificates := dict }}
  {{- range $host, $pem := .Values.tls.initialCerts }}{{ $_ := set $certificates $host (sha256sum $pem | trunc 12) }}{{ end }}
  {{- dict "hosts" $hosts "certificates" $certificates | toJson }}
{{- end }}

{{/* A JSON map from each ConfigMap that must follow a change of the spec to its data. One that a user made is not ours. */}}
{{- define "argocd.revisedTrust" }}
  {{- $settings := lookup "v1" "ConfigMap" .Release.Namespace "argocd-cm" }}
  {{- $wanted := include "argocd.trustDigests" . | fromJson }}
  {{- $before := dig "metadata" "annotations" "opwright.dev/trust-digests" (toJson $wanted) $settings | fromJson }}
  {{- $revised := dict }}
  {{- range $part, $name := dict "hosts" "argocd-ssh-known-hosts-cm" "certificates" "argocd-tls-certs-cm" }}
    {{- if and (hasKey $before $part) (not (deepEqual (get $before $part) (get $wanted $part))) }}
      {{- $live := lookup "v1" "ConfigMap" $.Release.Namespace $name }}
      {{- if include "common.isOurs" $live }}
        {{- $change := dict "root" $ "data" (deepCopy ($live.data | default dict)) "before" (get $before $part) "wanted" (get $wanted $part) }}
        {{- if eq $part "hosts" }}{{ include "argocd.reviseHosts" $change }}{{ else }}{{ include "argocd.reviseCertificates" $change }}{{ end }}
        {{- $_ := set $revised $name $change.data }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- toJson $revised }}
{{- end }}

{{/* Both take `root` and the digests `before` and `wanted`, and change `data`. */}}
{{- define "argocd.reviseHosts" }}
  {{- $lines := list }}
  {{- $present := .before }}
  {{- range get .data "ssh_known_hosts" | splitList "\n" | compact }}
    {{- $digest := include "argocd.hostKeyDigest" . }}
    {{- $present = append $present $digest }}
    {{- if or (has $digest $.wanted) (not (has $digest $.before)) }}{{ $lines = append $lines . }}{{ end }}
  {{- end }}
  {{- range include "argocd.knownHosts" .root | splitList "\n" | compact }}
    {{- if not (has (include "argocd.hostKeyDigest" .) $present) }}{{ $lines = append $lines . }}{{ end }}
  {{- end }}
  {{- $_ := set .data "ssh_known_hosts" (append $lines "" | join "\n") }}
{{- end }}

{{- define "argocd.reviseCertificates" }}
  {{- range $host, $digest := .before }}
    {{- if and (not (hasKey $.wanted $host)) (eq (get $.data $host | sha256sum | trunc 12) $digest) }}{{ $_ := unset $.data $host }}{{ end }}
  {{- end }}
  {{- range $host, $pem := .root.Values.tls.initialCerts }}
    {{- if ne (get $.before $host) (get $.wanted $host) }}{{ $_ := set $.data $host $pem }}{{ end }}
  {{- end }}
{{- end }}
