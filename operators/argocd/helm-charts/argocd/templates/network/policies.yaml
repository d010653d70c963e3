{{- $server := include "argocd.name" (list . "server") }}
{{- $repo := include "argocd.name" (list . "repo-server") }}
{{- $controller := include "argocd.controllerName" . }}
{{- $sets := include "argocd.name" (list . "applicationset-controller") }}
{{- $notifications := include "argocd.name" (list . "notifications-controller") }}

{{- /* Whoever can write to Redis can change what is deployed, so its policy cannot be switched off. */}}
{{- $redis := dict "root" . "ports" (list 6379) "clients" (list $controller $repo $server) }}
{{- if include "argocd.runsRedisHA" . }}
  {{- $proxy := include "argocd.name" (list . "redis-ha-haproxy") }}
  {{- $members := include "argocd.name" (list . "redis-ha") }}
  {{- include "argocd.networkPolicy" (merge $redis (dict "component" "redis-ha" "pods" $proxy)) }}
  {{- include "argocd.networkPolicy" (dict "root" . "component" "redis-ha-server" "pods" $members
    "ports" (list 6379 26379) "clients" (list $proxy $members)) }}
{{- else if include "argocd.runsRedis" . }}
  {{- include "argocd.networkPolicy" (set $redis "component" "redis") }}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
  {{- if .Values.server.enabled }}
    {{- include "argocd.networkPolicy" (dict "root" . "component" "server" "public" true) }}
  {{- end }}
  {{- if include "argocd.runsRepo" . }}
    {{- include "argocd.networkPolicy" (dict "root" . "component" "repo-server" "openPorts" (list 8084)
      "ports" (list 8081) "clients" (list $server $controller $notifications $sets)) }}
  {{- end }}
  {{- if .Values.controller.enabled }}
    {{- include "argocd.networkPolicy" (dict "root" . "component" "application-controller" "pods" $controller "openPorts" (list 8082)) }}
  {{- end }}
  {{- if include "argocd.runsDex" . }}
    {{- include "argocd.networkPolicy" (dict "root" . "component" "dex-server" "openPorts" (list 5558)
      "ports" (list 5556 5557) "clients" (list $server)) }}
  {{- end }}
  {{- if include "argocd.runsApplicationSet" . }}
    {{- include "argocd.networkPolicy" (dict "root" . "component" "applicationset-controller" "openPorts" (list 7000 8080)) }}
  {{- end }}
  {{- if .Values.notifications.enabled }}
    {{- include "argocd.networkPolicy" (dict "root" . "component" "notifications-controller" "openPorts" (list 9001)) }}
  {{- end }}
{{- end }}

{{/* Admits the pods named in `clients` to `ports`, every namespace to `openPorts`, and with `public` everyone. */}}
{{- define "argocd.networkPolicy" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "argocd.metadata" (dict "root" .root "suffix" (print .component "-network-policy")) }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: {{ .pods | default (include "argocd.name" (list .root .component)) | toJson }}
  policyTypes: [Ingress]
  ingress:
    {{- if .public }}
    - {}
    {{- end }}
    {{- if .clients }}
    - from:
        {{- range .clients }}
        - podSelector: {matchLabels: {app.kubernetes.io/name: {{ toJson . }}}}
        {{- end }}
      ports: [{{ range .ports }}{protocol: TCP, port: {{ . }}}, {{ end }}]
    {{- end }}
    {{- if .openPorts }}
    - from: [{namespaceSelector: {}}]
      ports: [{{ range .openPorts }}{protocol: TCP, port: {{ . }}}, {{ end }}]
    {{- end }}
{{- end }}
