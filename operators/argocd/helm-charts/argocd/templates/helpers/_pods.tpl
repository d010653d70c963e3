{{/*
A workload's `selector` and `template`.
  root, name   the context, and the name that selects the pods
  pod          the component's own pod spec, as YAML
  image        for those of its containers that name none
  options      what the resource adds: resources, env, labels, volumes, sidecars and so on
  user         the user to run as where the platform picks none; for images that name no numeric one
  restartOn    a text whose change restarts the pods
*/}}
{{- define "argocd.pods" }}
{{- $spec := .root.Values }}
{{- $options := .options }}
{{- $pod := fromYaml .pod }}
{{- with $pod.Error }}{{ fail . }}{{ end }}

{{- $proxies := list }}
{{- range $name, $value := dict "HTTP_PROXY" $spec.settings.httpProxy "HTTPS_PROXY" $spec.settings.httpsProxy "NO_PROXY" $spec.settings.noProxy }}
  {{- if $value }}{{ $proxies = append $proxies (dict "name" $name "value" $value) }}{{ end }}
{{- end }}
{{- range $container := concat $pod.containers ($pod.initContainers | default list) }}
  {{- $_ := set $container "image" ($container.image | default $.image) }}
  {{- $_ := set $container "imagePullPolicy" (coalesce $spec.imagePullPolicy $spec.settings.imagePullPolicy "IfNotPresent") }}
  {{- $_ := set $container "securityContext" (include "argocd.containerSecurity" $container | fromYaml) }}
  {{- with $options.resources }}{{ $_ := set $container "resources" . }}{{ end }}
  {{- include "argocd.extend" (list $container "env" "name" $proxies) }}
{{- end }}

{{- $main := first $pod.containers }}
{{- /* A variable that stands for a field of the spec wins over the same one in `env`. */}}
{{- $fromFields := list }}
{{- range $main.env }}
  {{- if and .value (hasPrefix "ARGOCD_" .name) }}{{ $fromFields = append $fromFields . }}{{ end }}
{{- end }}
{{- include "argocd.extend" (list $main "env" "name" $options.env) }}
{{- include "argocd.extend" (list $main "env" "name" $fromFields) }}
{{- include "argocd.extend" (list $main "volumeMounts" "mountPath" $options.volumeMounts) }}
{{- include "argocd.extend" (list $pod "volumes" "name" $options.volumes) }}
{{- include "argocd.extend" (list $pod "initContainers" "name" $options.initContainers) }}
{{- include "argocd.extend" (list $pod "containers" "name" $options.sidecarContainers) }}

{{- $security := dict "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- if and .user (not (include "argocd.onOpenShift" .root)) }}
  {{- $security = merge $security (dict "runAsUser" .user "fsGroup" .user) }}
{{- end }}
{{- $_ := set $pod "securityContext" $security }}
{{- $nodes := dict "kubernetes.io/os" "linux" }}
{{- range $key, $value := $spec.nodePlacement.nodeSelector }}{{ $_ := set $nodes $key $value }}{{ end }}
{{- $_ := set $pod "nodeSelector" $nodes }}
{{- with $spec.nodePlacement.tolerations }}{{ $_ := set $pod "tolerations" . }}{{ end }}

{{- $annotations := deepCopy ($options.annotations | default dict) }}
{{- with .restartOn }}{{ $_ := set $annotations "checksum/config" (sha256sum .) }}{{ end -}}
selector:
  matchLabels:
    app.kubernetes.io/name: {{ toJson .name }}
template:
  metadata:
    labels: {{ set (deepCopy ($options.labels | default dict)) "app.kubernetes.io/name" .name | toJson }}
    {{- with $annotations }}
    annotations: {{ toJson . }}
    {{- end }}
  spec:
    {{- range $field, $value := $pod }}
    {{ $field }}: {{ toJson $value }}
    {{- end }}
{{- end }}

{{- define "argocd.containerSecurity" }}
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
readOnlyRootFilesystem: true
runAsNonRoot: true
seccompProfile: {type: RuntimeDefault}
{{- with (.securityContext).runAsUser }}
runAsUser: {{ . }}
{{- end }}
{{- end }}

{{/* (list MAP FIELD KEY ITEMS): appends to a list in the map. An item replaces one that has the same KEY. */}}
{{- define "argocd.extend" }}
  {{- $map := first . }}
  {{- $field := index . 1 }}
  {{- $key := index . 2 }}
  {{- with $items := last . }}
    {{- $replaced := list }}
    {{- range $items }}{{ $replaced = append $replaced (index . $key) }}{{ end }}
    {{- $kept := list }}
    {{- range index $map $field }}
      {{- if not (has (index . $key) $replaced) }}{{ $kept = append $kept . }}{{ end }}
    {{- end }}
    {{- $_ := set $map $field (concat $kept $items) }}
  {{- end }}
{{- end }}

{{/* The affinity that keeps the pods of this name on different nodes, and in different zones if it can. */}}
{{- define "argocd.onePerNode" -}}
podAntiAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    - topologyKey: kubernetes.io/hostname
      labelSelector: {matchLabels: {app.kubernetes.io/name: {{ toJson . }}}}
  preferredDuringSchedulingIgnoredDuringExecution:
    - weight: 100
      podAffinityTerm:
        topologyKey: topology.kubernetes.io/zone
        labelSelector: {matchLabels: {app.kubernetes.io/name: {{ toJson . }}}}
{{- end }}

{{/* Prints `replicas` if a count is given, zero included. Otherwise the count is left to whoever scales the workload. */}}
{{- define "argocd.replicas" }}
  {{- if and (not (kindIs "invalid" .)) (ge (int .) 0) }}replicas: {{ int . }}{{ end }}
{{- end }}
