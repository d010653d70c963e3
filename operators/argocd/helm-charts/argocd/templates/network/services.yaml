{{- $server := .Values.server }}
{{- $routes := include "argocd.hasRoutes" . }}
{{- $redisCertificate := and $routes (eq (.Values.redis.autotls | default "") "openshift") "argocd-operator-redis-tls" }}

{{- if $server.enabled }}
  {{- $reencrypts := eq (($server.route.tls).termination | default "reencrypt") "reencrypt" }}
  {{- include "argocd.service" (dict "root" . "suffix" "server" "component" "server" "type" $server.service.type
    "ports" (list (list "http" 80 8080) (list "https" 443 8080))
    "certificate" (and $routes $reencrypts (not (include "argocd.hasOwnServerCertificate" .)) "argocd-server-tls")) }}
  {{- include "argocd.service" (dict "root" . "suffix" "server-metrics" "component" "server" "pods" "server" "ports" (list (list "metrics" 8083))) }}
{{- end }}

{{- if include "argocd.runsRepo" . }}
  {{- include "argocd.service" (dict "root" . "suffix" "repo-server" "component" "repo-server"
    "ports" (list (list "server" 8081) (list "metrics" 8084))
    "certificate" (and $routes (eq (.Values.repo.autotls | default "") "openshift") "argocd-repo-server-tls")) }}
{{- end }}

{{- if .Values.controller.enabled }}
  {{- include "argocd.service" (dict "root" . "suffix" "metrics" "component" "metrics" "ports" (list (list "metrics" 8082))
    "selector" (dict "app.kubernetes.io/name" (include "argocd.controllerName" .))) }}
{{- end }}

{{- if include "argocd.runsRedisHA" . }}
  {{- $ports := list (list "server" 6379 "redis") (list "sentinel" 26379 "sentinel") }}
  {{- include "argocd.service" (dict "root" . "suffix" "redis-ha" "component" "redis" "ports" $ports) }}
  {{- range until 3 }}
    {{- $pod := printf "%s-%d" (include "argocd.statefulSetName" (list $ "redis-ha-server")) . }}
    {{- include "argocd.service" (dict "root" $ "suffix" (print "redis-ha-announce-" .) "component" "redis" "ports" $ports "evenUnready" true
      "selector" (dict "app.kubernetes.io/name" (include "argocd.name" (list $ "redis-ha")) "statefulset.kubernetes.io/pod-name" $pod)) }}
  {{- end }}
  {{- include "argocd.service" (dict "root" . "suffix" "redis-ha-haproxy" "component" "redis"
    "ports" (list (list "haproxy" 6379 "redis")) "certificate" $redisCertificate) }}
{{- else if include "argocd.runsRedis" . }}
  {{- include "argocd.service" (dict "root" . "suffix" "redis" "component" "redis"
    "ports" (list (list "tcp-redis" 6379)) "certificate" $redisCertificate) }}
{{- end }}

{{- if include "argocd.runsDex" . }}
  {{- include "argocd.service" (dict "root" . "suffix" "dex-server" "component" "dex-server" "ports" (list (list "http" 5556) (list "grpc" 5557))) }}
{{- end }}

{{- if include "argocd.runsApplicationSet" . }}
  {{- include "argocd.service" (dict "root" . "suffix" "applicationset-controller" "component" "applicationset-controller"
    "ports" (list (list "webhook" 7000) (list "metrics" 8080))) }}
{{- end }}

{{- if .Values.notifications.enabled }}
  {{- include "argocd.service" (dict "root" . "suffix" "notifications-controller-metrics" "component" "notifications-controller"
    "pods" "notifications-controller" "ports" (list (list "metrics" 9001))) }}
{{- end }}

{{- if .Values.grafana.enabled }}
  {{- include "argocd.service" (dict "root" . "suffix" "grafana" "component" "grafana" "ports" (list (list "http" 80 3000))) }}
{{- end }}

{{/*
Takes what "argocd.metadata" does, and:
  ports        each (list NAME PORT) or (list NAME PORT TARGET)
  pods         the suffix of the pods' name, if it is not the Service's; or a whole `selector`
  certificate  a Secret for OpenShift to issue a certificate into
*/}}
{{- define "argocd.service" }}
{{- with .certificate }}{{ $_ := set $ "annotations" (dict "service.beta.openshift.io/serving-cert-secret-name" .) }}{{ end }}
---
apiVersion: v1
kind: Service
{{ include "argocd.metadata" . }}
spec:
  type: {{ .type | default "ClusterIP" | toJson }}
  {{- if .evenUnready }}
  publishNotReadyAddresses: true
  {{- end }}
  selector: {{ .selector | default (dict "app.kubernetes.io/name" (include "argocd.name" (list .root (.pods | default .suffix)))) | toJson }}
  ports:
    {{- range .ports }}
    - {name: {{ first . }}, port: {{ index . 1 }}, targetPort: {{ last . }}, protocol: TCP}
    {{- end }}
{{- end }}
