{{/* What the user should know although nothing failed, one notice to a line. */}}
{{- define "argocd.notices" }}
{{- $spec := .Values }}
{{- $dex := include "argocd.dex" . | fromJson }}

{{- $absent := list }}
{{- if not (.Capabilities.APIVersions.Has "argoproj.io/v1alpha1/Application") }}{{ $absent = append $absent "Application" }}{{ end }}
{{- if not (.Capabilities.APIVersions.Has "argoproj.io/v1alpha1/ApplicationSet") }}{{ $absent = append $absent "ApplicationSet" }}{{ end }}
{{- if not (.Capabilities.APIVersions.Has "argoproj.io/v1alpha1/AppProject") }}{{ $absent = append $absent "AppProject" }}{{ end }}
{{- with $absent }}
Argo CD needs its own CRDs, and these are not installed: {{ join ", " . }}
{{- end }}

{{- include "argocd.omissions" . }}

{{- range $field, $set := dict
  "argoCDAgent" $spec.argoCDAgent
  "imageUpdater" ($spec.imageUpdater).enabled
  "namespaceManagement" $spec.namespaceManagement }}
{{- if $set }}
spec.{{ $field }} is not supported, and has no effect
{{- end }}
{{- end }}
{{- range $spec.localUsers }}
{{- if and (include "argocd.wantsToken" .) (not (include "argocd.mayHoldToken" .name)) }}
the local user {{ toJson .name }} gets no token: that needs a name other than admin, of lower-case letters, digits and hyphens
{{- end }}
{{- end }}
{{- range $spec.resourceActions }}
{{- if contains "*" (print .group .kind) }}
spec.resourceActions has an entry with a wildcard, which Argo CD does not match
{{- end }}
{{- end }}
{{- if and $spec.import (not (include "argocd.mayImport" .)) }}
spec.import is not run, as the instance already ran with it and may hold newer data. To restore the backup, remove the field and then add it again
{{- end }}

{{- range $field, $set := dict
  "prometheus.host" $spec.prometheus.host
  "prometheus.ingress" ($spec.prometheus.ingress).enabled
  "prometheus.route" ($spec.prometheus.route).enabled
  "prometheus.size" $spec.prometheus.size
  "tls.ca.secretName" $spec.tls.ca.secretName }}
{{- if $set }}
spec.{{ $field }} is deprecated, and has no effect
{{- end }}
{{- end }}

{{- if and $spec.grafana.enabled (not $spec.grafana.prometheusURL) (not (lookup "v1" "Service" .Release.Namespace "prometheus-operated")) }}
Grafana has no Prometheus to read: this namespace has no Service prometheus-operated, and spec.grafana.prometheusURL is not set
{{- end }}

{{- if and (or $spec.prometheus.enabled $spec.monitoring.enabled) (not (include "argocd.hasMonitoring" .)) }}
no ServiceMonitor or PrometheusRule is made, as the cluster lacks the API monitoring.coreos.com/v1
{{- end }}

{{- $wantsRoute := or $spec.server.route.enabled $spec.grafana.route.enabled ((($spec.applicationSet).webhookServer).route).enabled }}
{{- if and $wantsRoute (not (include "argocd.hasRoutes" .)) }}
no Route is made, as the cluster lacks the API route.openshift.io/v1
{{- end }}

{{- if $dex.openShiftOAuth }}
{{- if not (include "argocd.onOpenShift" .) }}
openShiftOAuth is set, but this cluster is not OpenShift, so nobody can log in that way
{{- end }}
{{- if not (include "argocd.dexToken" .) }}
Kubernetes has not issued a token for Dex's service account
{{- end }}
{{- end }}

{{- if not (include "argocd.isClusterScoped" .) }}
{{- if or $spec.sourceNamespaces ($spec.applicationSet).sourceNamespaces $spec.notifications.sourceNamespaces $spec.aggregatedClusterRoles }}
sourceNamespaces and aggregatedClusterRoles have no effect, as the operator's ARGOCD_CLUSTER_CONFIG_NAMESPACES does not list this namespace
{{- end }}
{{- else }}
{{- with (include "argocd.clusters" . | fromJson).local }}
{{- if .data.namespaces }}
the Secret {{ .metadata.name }} has the key namespaces, which keeps this instance from the rest of the cluster
{{- end }}
{{- end }}
{{- end }}

{{- range $key, $reference := include "argocd.webhookReferences" . | fromJson }}
{{- if not (include "argocd.secretValue" (list $ $reference.name $reference.key)) }}
{{ $key }} is not updated: the Secret {{ quote $reference.name }} with the key {{ quote $reference.key }} is missing
{{- end }}
{{- end }}
{{- end }}
