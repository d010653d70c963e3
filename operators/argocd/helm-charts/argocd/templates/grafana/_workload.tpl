{{/* Grafana's Secret and Deployment. config/credentials.yaml includes this, with the `password` and a `secretKey`. */}}
{{- define "argocd.grafana" }}
{{- $root := .root }}
{{- $grafana := $root.Values.grafana }}
{{- $name := include "argocd.name" (list $root "grafana") -}}
apiVersion: v1
kind: Secret
{{ include "argocd.metadata" (dict "root" $root "name" $name) }}
data:
  admin.username: {{ b64enc "admin" | quote }}
  admin.password: {{ trimSuffix "\n" .password | b64enc | quote }}
  secret.key: {{ b64enc .secretKey | quote }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "argocd.metadata" (dict "root" $root "suffix" "argocd-grafana") }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "argocd.metadata" (dict "root" $root "name" $name "component" "grafana") }}
spec:
  {{ include "argocd.replicas" $grafana.size | default "replicas: 1" }}
  {{- /* The key salts the password's digest. */}}
  {{- include "argocd.pods" (dict
    "root" $root "name" $name "user" 472 "options" (pick $grafana "resources") "pod" (include "argocd.grafana.pod" $root)
    "image" (include "argocd.image" (list $root "grafana" $grafana.image $grafana.version))
    "restartOn" (print .secretKey .password (include "argocd.grafana.config" $root))) | nindent 2 }}
{{- end }}

{{- define "argocd.grafana.pod" }}
{{- $config := include "argocd.name" (list . "grafana-config") | toJson }}
serviceAccountName: {{ include "argocd.name" (list . "argocd-grafana") | toJson }}
automountServiceAccountToken: false
containers:
  - name: grafana
    env:
      {{- range $variable, $key := dict "ADMIN_USER" "admin.username" "ADMIN_PASSWORD" "admin.password" "SECRET_KEY" "secret.key" }}
      - name: GF_SECURITY_{{ $variable }}
        valueFrom: {secretKeyRef: {name: {{ include "argocd.name" (list $ "grafana") | toJson }}, key: {{ $key }}}}
      {{- end }}
    ports: [{name: http, containerPort: 3000}]
    readinessProbe: {httpGet: {path: /api/health, port: 3000}, periodSeconds: 10}
    livenessProbe: {httpGet: {path: /api/health, port: 3000}, initialDelaySeconds: 60, timeoutSeconds: 10, failureThreshold: 10}
    volumeMounts:
      - {name: grafana-config, mountPath: /etc/grafana}
      - {name: grafana-datasources-config, mountPath: /etc/grafana/provisioning/datasources}
      - {name: grafana-dashboards-config, mountPath: /etc/grafana/provisioning/dashboards}
      - {name: data, mountPath: /var/lib/grafana}
      - {name: grafana-dashboard-templates, mountPath: /var/lib/grafana/dashboards}
      - {name: tmp, mountPath: /tmp}
volumes:
  - {name: grafana-config, configMap: {name: {{ $config }}, items: [{key: grafana.ini, path: grafana.ini}]}}
  - {name: grafana-datasources-config, configMap: {name: {{ $config }}, items: [{key: datasource.yaml, path: datasource.yaml}]}}
  - {name: grafana-dashboards-config, configMap: {name: {{ $config }}, items: [{key: provider.yaml, path: provider.yaml}]}}
  - {name: grafana-dashboard-templates, configMap: {name: {{ include "argocd.name" (list . "grafana-dashboards") | toJson }}}}
  - {name: data, emptyDir: {}}
  - {name: tmp, emptyDir: {}}
{{- end }}
