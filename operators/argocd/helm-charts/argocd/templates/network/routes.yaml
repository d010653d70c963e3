{{- if include "argocd.hasRoutes" . }}
{{- $server := .Values.server }}

{{- if and $server.enabled $server.route.enabled }}
  {{- $route := dict "root" . "suffix" "server" "options" $server.route "host" $server.host "service" "server" }}
  {{- if $server.insecure }}
    {{- $route = merge $route (dict "port" "http" "termination" "edge") }}
  {{- else if include "argocd.hasOwnServerCertificate" . }}
    {{- $route = merge $route (dict "port" "https" "termination" "passthrough") }}
  {{- else }}
    {{- $route = merge $route (dict "port" "https" "termination" "reencrypt") }}
  {{- end }}
  {{- include "argocd.route" $route }}
{{- end }}

{{- if and .Values.grafana.enabled .Values.grafana.route.enabled }}
  {{- include "argocd.route" (dict "root" . "suffix" "grafana" "options" .Values.grafana.route
    "host" .Values.grafana.host "service" "grafana" "port" "http") }}
{{- end }}

{{- if include "argocd.runsApplicationSet" . }}
  {{- $webhook := .Values.applicationSet.webhookServer }}
  {{- if (($webhook).route).enabled }}
    {{- include "argocd.route" (dict "root" . "suffix" "appset-webhook" "options" $webhook.route
      "host" $webhook.host "service" "applicationset-controller" "port" "webhook" "termination" "edge") }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Whether argocd-server-tls exists and was not issued by OpenShift. */}}
{{- define "argocd.hasOwnServerCertificate" }}
  {{- with lookup "v1" "Secret" .Release.Namespace "argocd-server-tls" }}
    {{- if not (dig "metadata" "annotations" "service.beta.openshift.io/originating-service-name" "" .) }}true{{ end }}
  {{- end }}
{{- end }}

{{/* `termination` is the default, which `options.tls` replaces. */}}
{{- define "argocd.route" }}
---
apiVersion: route.openshift.io/v1
kind: Route
{{ include "argocd.metadata" (dict "root" .root "suffix" .suffix "labels" .options.labels "annotations" .options.annotations) }}
spec:
  to: {kind: Service, name: {{ include "argocd.name" (list .root .service) | toJson }}}
  port: {targetPort: {{ .port }}}
  {{- range $field, $value := dict "host" .host "path" .options.path "wildcardPolicy" .options.wildcardPolicy "tls" .options.tls }}
  {{- if $value }}
  {{ $field }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
  {{- if and .termination (not .options.tls) }}
  tls: {termination: {{ .termination }}, insecureEdgeTerminationPolicy: Redirect}
  {{- end }}
{{- end }}
