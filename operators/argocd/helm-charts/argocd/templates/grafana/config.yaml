{{- if .Values.grafana.enabled }}
apiVersion: v1
kind: ConfigMap
{{ include "argocd.metadata" (dict "root" . "suffix" "grafana-config") }}
data: {{- include "argocd.grafana.config" . | nindent 2 }}
{{- end }}

{{- define "argocd.grafana.config" }}
{{- $grafana := .Values.grafana }}
{{- $path := or (and $grafana.route.enabled $grafana.route.path) (and $grafana.ingress.enabled $grafana.ingress.path) "" | trimSuffix "/" -}}
grafana.ini: |
  [analytics]
  reporting_enabled = false
  check_for_updates = false
  check_for_plugin_updates = false
  [plugins]
  preinstall_disabled = true
  [log]
  mode = console
  [dashboards]
  default_home_dashboard_path = /var/lib/grafana/dashboards/argocd.json
  {{- /* A path with anything else in it is a pattern for the ingress controller. */}}
  {{- if regexMatch `^(/[A-Za-z0-9._~-]+)+$` $path }}
  [server]
  root_url = %(protocol)s://%(domain)s:%(http_port)s{{ $path }}/
  serve_from_sub_path = true
  {{- end }}
datasource.yaml: |
  apiVersion: 1
  datasources:
    - name: Prometheus
      uid: prometheus
      type: prometheus
      access: proxy
      isDefault: true
      {{- /* Grafana would expand a single $ from its environment. */}}
      url: {{ $grafana.prometheusURL | default "http://prometheus-operated:9090" | replace "$" "$$" | toJson }}
provider.yaml: |
  apiVersion: 1
  providers:
    - name: argocd
      type: file
      options: {path: /var/lib/grafana/dashboards}
{{- end }}
