{{- $server := .Values.server }}
{{- $web := dict "nginx.ingress.kubernetes.io/force-ssl-redirect" "true" "nginx.ingress.kubernetes.io/backend-protocol" "HTTP" }}

{{- if and $server.enabled $server.ingress.enabled }}
  {{- $host := $server.host | default .Release.Name }}
  {{- include "argocd.ingress" (dict "root" . "suffix" "server" "options" $server.ingress "annotations" $web
    "host" $host "service" "server" "port" "http" "tlsHosts" (list $host)) }}
{{- end }}

{{- if and $server.enabled $server.grpc.ingress.enabled }}
  {{- $host := $server.grpc.host | default (include "argocd.name" (list . "grpc")) }}
  {{- include "argocd.ingress" (dict "root" . "suffix" "grpc" "options" $server.grpc.ingress
    "annotations" (dict "nginx.ingress.kubernetes.io/backend-protocol" "GRPC")
    "host" $host "service" "server" "port" "https" "tlsHosts" (list $host)) }}
{{- end }}

{{- if and .Values.grafana.enabled .Values.grafana.ingress.enabled }}
  {{- $host := .Values.grafana.host | default (include "argocd.name" (list . "grafana")) }}
  {{- include "argocd.ingress" (dict "root" . "suffix" "grafana" "options" .Values.grafana.ingress "annotations" $web
    "host" $host "service" "grafana" "port" "http" "tlsHosts" (list .Release.Name $host)) }}
{{- end }}

{{- if include "argocd.runsApplicationSet" . }}
  {{- $webhook := .Values.applicationSet.webhookServer }}
  {{- if (($webhook).ingress).enabled }}
    {{- include "argocd.ingress" (dict "root" . "suffix" "applicationset-controller" "options" $webhook.ingress "annotations" $web
      "host" ($webhook.host | default .Release.Name) "path" "/api/webhook" "service" "applicationset-controller" "port" "webhook") }}
  {{- end }}
{{- end }}

{{/* `annotations`, `path` and `tlsHosts` are defaults, which the resource's `options` replace. */}}
{{- define "argocd.ingress" }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "argocd.metadata" (dict "root" .root "suffix" .suffix "annotations" (.options.annotations | default .annotations)) }}
spec:
  {{- with .options.ingressClassName }}
  ingressClassName: {{ toJson . }}
  {{- end }}
  rules:
    - host: {{ toJson .host }}
      http:
        paths:
          - path: {{ coalesce .options.path .path "/" | toJson }}
            pathType: ImplementationSpecific
            backend:
              service:
                name: {{ include "argocd.name" (list .root .service) | toJson }}
                port: {name: {{ .port }}}
  {{- if .options.tls }}
  tls: {{ toJson .options.tls }}
  {{- else if .tlsHosts }}
  tls: [{hosts: {{ toJson .tlsHosts }}, secretName: argocd-secret}]
  {{- end }}
{{- end }}
