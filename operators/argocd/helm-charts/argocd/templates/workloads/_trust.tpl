{{/* repo.systemCATrust: an init container rebuilds the image's store of authorities with the user's added. */}}

{{- define "argocd.trust.container" -}}
- name: update-ca-certificates
  command:
    - update-ca-certificates
    {{- if .Values.repo.systemCATrust.dropImageCertificates }}
    - --certsdir
    - /nonexistent
    {{- end }}
  volumeMounts:
    {{- include "argocd.trust.mounts" false | nindent 4 }}
    - {name: tmp, mountPath: /tmp}
{{- end }}

{{/* Takes whether the store is read-only. It links to the sources, so readers need both. */}}
{{- define "argocd.trust.mounts" -}}
- {name: argocd-ca-trust-source, mountPath: /usr/local/share/ca-certificates/, readOnly: true}
- {name: argocd-ca-trust-target, mountPath: /etc/ssl/certs/, readOnly: {{ . }}}
{{- end }}

{{- define "argocd.trust.volumes" }}
{{- $trust := deepCopy .Values.repo.systemCATrust }}
{{- $sources := list }}
{{- range $kind, $projections := dict "clusterTrustBundle" $trust.clusterTrustBundles "secret" $trust.secrets "configMap" $trust.configMaps }}
  {{- range $projections }}
    {{- /* Only files that end in .crt are read. */}}
    {{- range $file := append (.items | default list) . }}
      {{- with $file.path }}{{ $_ := set $file "path" (print (trimSuffix ".crt" .) ".crt") }}{{ end }}
    {{- end }}
    {{- $sources = append $sources (dict $kind .) }}
  {{- end }}
{{- end -}}
- {name: argocd-ca-trust-source, projected: {defaultMode: 292, sources: {{ toJson $sources }}}}
- {name: argocd-ca-trust-target, emptyDir: {}}
{{- end }}

{{/* A text that changes with the Secrets and ConfigMaps among the sources. */}}
{{- define "argocd.trust.content" }}
  {{- with .Values.repo.systemCATrust }}
    {{- range $kind, $projections := dict "Secret" .secrets "ConfigMap" .configMaps }}
      {{- range $projections }}
        {{- with .name }}{{ (lookup "v1" $kind $.Release.Namespace .).data | toJson }}{{ end }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
