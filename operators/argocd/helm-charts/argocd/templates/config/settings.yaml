{{- /* argocd-cm and argocd-cmd-params-cm, which hold the resource's settings and nothing else. */}}
{{- with include "argocd.ssoMistake" . }}{{ fail (print "illegal SSO configuration: " .) }}{{ end }}
{{- $spec := .Values }}
{{- $tracking := $spec.resourceTrackingMethod | default "" }}
{{- $data := dict
  "admin.enabled" (not $spec.disableAdmin)
  "application.instanceLabelKey" ($spec.applicationInstanceLabelKey | default "app.kubernetes.io/instance")
  "application.resourceTrackingMethod" (has $tracking (list "label" "annotation+label") | ternary $tracking "annotation")
  "exec.enabled" ($spec.webTerminalEnabled | default false)
  "ga.anonymizeusers" ($spec.gaAnonymizeUsers | default false)
  "ga.trackingid" ($spec.gaTrackingID | default "")
  "help.chatText" ($spec.helpChatText | default "")
  "help.chatUrl" ($spec.helpChatURL | default "")
  "kustomize.buildOptions" ($spec.kustomizeBuildOptions | default "")
  "oidc.config" ($spec.oidcConfig | default "")
  "resource.exclusions" ($spec.resourceExclusions | default (.Files.Get "files/resource-exclusions.yaml"))
  "resource.inclusions" ($spec.resourceInclusions | default "")
  "server.rbac.disableApplicationFineGrainedRBACInheritance" false
  "statusbadge.enabled" ($spec.statusBadgeEnabled | default false)
  "url" (include "argocd.url" .)
  "users.anonymous.enabled" ($spec.usersAnonymousEnabled | default false) }}
{{- with $spec.installationID }}{{ $_ := set $data "installationID" . }}{{ end }}
{{- with include "argocd.dexConfig" . }}{{ $_ := set $data "dex.config" . }}{{ end }}
{{- if has $spec.controller.respectRBAC (list "normal" "strict") }}
  {{- $_ := set $data "resource.respectRBAC" $spec.controller.respectRBAC }}
{{- end }}
{{- if ($spec.banner).content }}
  {{- range $key, $value := pick $spec.banner "content" "url" "permanent" "position" }}
    {{- if $value }}{{ $_ := set $data (print "ui.banner" $key) $value }}{{ end }}
  {{- end }}
{{- end }}
{{- range $spec.kustomizeVersions }}
  {{- $_ := set $data (print "kustomize.version." (.version | default "")) (.path | default "") }}
{{- end }}
{{- range $spec.localUsers }}
  {{- $abilities := list (ne (toString .apiKey) "false" | ternary "apiKey" "") (empty .login | ternary "" "login") }}
  {{- $_ := set $data (print "accounts." .name) (compact $abilities | join ", ") }}
  {{- $_ := set $data (print "accounts." .name ".enabled") (ne (toString .enabled) "false") }}
{{- end }}

{{- $customizations := include "argocd.customizations" . | fromJson }}
{{- range $key, $value := $customizations }}{{ $_ := set $data $key $value }}{{ end }}
{{- range $key, $value := $spec.extraConfig }}{{ $_ := set $data $key $value }}{{ end }}
{{- /* This one already holds what extraConfig has for it. */}}
{{- with get $customizations "resource.customizations" }}{{ $_ := set $data "resource.customizations" . }}{{ end }}
{{- $annotations := dict "opwright.dev/trust-digests" (include "argocd.trustDigests" .) }}
{{- with include "argocd.mayImport" . }}{{ $_ := set $annotations "opwright.dev/may-import" . }}{{ end }}
apiVersion: v1
kind: ConfigMap
{{ include "argocd.metadata" (dict "root" . "name" "argocd-cm" "annotations" $annotations) }}
data:
  {{- range $key, $value := $data }}
  {{ toJson $key }}: {{ toString $value | toJson }}
  {{- end }}
---
apiVersion: v1
kind: ConfigMap
{{ include "argocd.metadata" (dict "root" . "name" "argocd-cmd-params-cm") }}
data: {{ include "argocd.cmdParams" . }}

{{- define "argocd.cmdParams" }}
  {{- $elsewhere := include "argocd.sourceNamespacesAmong" (list . (.Values.applicationSet).sourceNamespaces) | fromJsonArray }}
  {{- $params := dict
    "controller.resource.health.persist" "true"
    "applicationsetcontroller.enable.tokenref.strict.mode" (empty $elsewhere | ternary "false" "true") }}
  {{- range $key, $value := .Values.cmdParams }}{{ $_ := set $params $key $value }}{{ end }}
  {{- toJson $params }}
{{- end }}
