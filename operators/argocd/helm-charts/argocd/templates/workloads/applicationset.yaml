{{- if include "argocd.runsApplicationSet" . }}
{{- $sets := .Values.applicationSet }}
{{- $name := include "argocd.name" (list . "applicationset-controller") }}
apiVersion: apps/v1
kind: Deployment
{{- /* The Argo CD operator gives this Deployment, unlike its pods, the same label in every instance. */}}
{{ include "argocd.metadata" (dict "root" . "name" $name "component" "controller"
  "labels" (dict "app.kubernetes.io/name" "argocd-applicationset-controller")) }}
spec:
  {{- include "argocd.pods" (dict
    "root" . "name" $name "pod" (include "argocd.applicationSet.pod" .)
    "options" (pick $sets "resources" "env" "labels" "annotations" "volumes" "volumeMounts")
    "image" (include "argocd.componentImage" (list . $sets))) | nindent 2 }}
{{- end }}

{{- define "argocd.applicationSet.pod" }}
{{- $sets := .Values.applicationSet }}
{{- $command := concat (list "entrypoint.sh" "argocd-applicationset-controller")
  (include "argocd.flags.repo" (list . "--argocd-repo-server") | fromJsonArray)
  (include "argocd.flags.log" (list $sets.logLevel ($sets.logFormat | default $sets.logformat)) | fromJsonArray) }}
{{- if $sets.scmRootCAConfigMap }}{{ $command = concat $command (list "--scm-root-ca-path" "/app/tls/scm/cert") }}{{ end }}
{{- with include "argocd.sourceNamespacesAmong" (list . $sets.sourceNamespaces) | fromJsonArray }}
  {{- $command = concat $command (list "--applicationset-namespaces" (join "," .)) }}
  {{- /* Argo CD refuses to serve other namespaces while any provider may be called. */}}
  {{- if not $sets.scmProviders }}{{ $command = append $command "--enable-scm-providers=false" }}{{ end }}
{{- end }}
{{- with $sets.scmProviders }}{{ $command = concat $command (list "--allowed-scm-providers" (join "," .)) }}{{ end }}
{{- $strict := get (include "argocd.cmdParams" . | fromJson) "applicationsetcontroller.enable.tokenref.strict.mode" }}
serviceAccountName: {{ include "argocd.name" (list . "applicationset-controller") | toJson }}
containers:
  - name: argocd-applicationset-controller
    command: {{ include "argocd.command" (list $command $sets.extraCommandArgs) }}
    env:
      {{- if ne $strict "false" }}
      - {name: ARGOCD_APPLICATIONSET_CONTROLLER_TOKENREF_STRICT_MODE, value: {{ toJson $strict }}}
      {{- end }}
      - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
    ports: [{name: webhook, containerPort: 7000}, {name: metrics, containerPort: 8080}]
    volumeMounts:
      {{- include "argocd.mounts.git" . | nindent 6 }}
      {{- include "argocd.mounts.gpg" . | nindent 6 }}
      - {name: tmp, mountPath: /tmp}
      {{- if $sets.scmRootCAConfigMap }}
      - {name: appset-gitlab-scm-tls-cert, mountPath: /app/tls/scm/}
      {{- end }}
volumes:
  {{- include "argocd.volumes.git" . | nindent 2 }}
  {{- include "argocd.volumes.gpg" . | nindent 2 }}
  - {name: tmp, emptyDir: {}}
  {{- with $sets.scmRootCAConfigMap }}
  {{- /* Without the file Argo CD trusts only the usual authorities, and its other generators keep working. */}}
  - {name: appset-gitlab-scm-tls-cert, configMap: {name: {{ toJson . }}, optional: true}}
  {{- end }}
{{- end }}
