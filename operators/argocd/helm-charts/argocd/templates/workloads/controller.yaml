{{- if .Values.controller.enabled }}
{{- $name := include "argocd.controllerName" . }}
apiVersion: apps/v1
kind: StatefulSet
{{ include "argocd.metadata" (dict "root" . "name" $name "component" "application-controller") }}
spec:
  serviceName: {{ toJson $name }}
  replicas: {{ include "argocd.controller.shards" . }}
  {{- include "argocd.controller.pods" . | nindent 2 }}
{{- end }}

{{- define "argocd.controller.pods" }}
  {{- include "argocd.pods" (dict
    "root" . "name" (include "argocd.controllerName" .) "pod" (include "argocd.controller.pod" .)
    "options" (pick .Values.controller "resources" "env" "labels" "annotations" "volumes" "volumeMounts" "initContainers" "sidecarContainers")
    "image" (include "argocd.componentImage" (list . dict))
    "restartOn" (include "argocd.sharedCredentials" .)) }}
{{- end }}

{{- define "argocd.controller.shards" }}
  {{- $sharding := .Values.controller.sharding }}
  {{- if $sharding.dynamicScalingEnabled }}
    {{- $clusters := add1 (include "argocd.clusters" . | fromJson).remote }}
    {{- div $clusters (max 1 $sharding.clustersPerShard) | min $sharding.maxShards | max 1 $sharding.minShards }}
  {{- else if $sharding.enabled }}
    {{- max 1 $sharding.replicas }}
  {{- else }}1
  {{- end }}
{{- end }}

{{- define "argocd.controller.pod" }}
{{- $controller := .Values.controller }}
{{- $command := concat
  (list "argocd-application-controller" "--operation-processors" ($controller.processors.operation | default 10 | int | toString))
  (include "argocd.flags.redis" (list . "controller") | fromJsonArray)
  (include "argocd.flags.repo" (list . "--repo-server") | fromJsonArray)
  (list "--status-processors" ($controller.processors.status | default 20 | int | toString))
  (list "--kubectl-parallelism-limit" ($controller.parallelismLimit | default 10 | int | toString))
  (include "argocd.flags.sourceNamespaces" . | fromJsonArray)
  (include "argocd.flags.log" (list $controller.logLevel $controller.logFormat) | fromJsonArray) }}
{{- if eq (get (include "argocd.cmdParams" . | fromJson) "controller.resource.health.persist") "true" }}
  {{- $command = append $command "--persist-resource-health" }}
{{- end }}
serviceAccountName: {{ include "argocd.name" (list . "argocd-application-controller") | toJson }}
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector: {matchLabels: {app.kubernetes.io/name: {{ include "argocd.controllerName" . | toJson }}}}
containers:
  - name: argocd-application-controller
    command: {{ include "argocd.command" (list $command $controller.extraCommandArgs) }}
    env:
      {{- if or $controller.sharding.enabled $controller.sharding.dynamicScalingEnabled }}
      - {name: ARGOCD_CONTROLLER_REPLICAS, value: "{{ include "argocd.controller.shards" . }}"}
      {{- with $controller.sharding.algorithm }}
      - {name: ARGOCD_CONTROLLER_SHARDING_ALGORITHM, value: {{ toJson . }}}
      {{- end }}
      {{- end }}
      - name: ARGOCD_RECONCILIATION_TIMEOUT
        {{- with $controller.appSync }}
        value: {{ include "argocd.seconds" (list "spec.controller.appSync" .) }}s
        {{- else }}
        valueFrom: {configMapKeyRef: {name: argocd-cm, key: timeout.reconciliation, optional: true}}
        {{- end }}
      - {name: HOME, value: /home/argocd}
      {{- include "argocd.env.redisClient" . | nindent 6 }}
    ports: [{containerPort: 8082}]
    readinessProbe: {httpGet: {path: /healthz, port: 8082}, initialDelaySeconds: 5, periodSeconds: 10}
    volumeMounts:
      {{- include "argocd.mounts.tls" "controller" | nindent 6 }}
      - {name: argocd-home, mountPath: /home/argocd}
      - {name: argocd-cmd-params-cm, mountPath: /home/argocd/params}
      - {name: argocd-application-controller-tmp, mountPath: /tmp}
      {{- include "argocd.mounts.redisClient" . | nindent 6 }}
volumes:
  {{- include "argocd.volumes.tls" . | nindent 2 }}
  - {name: argocd-home, emptyDir: {}}
  - name: argocd-cmd-params-cm
    configMap:
      name: argocd-cmd-params-cm
      optional: true
      items:
        - {key: controller.profile.enabled, path: profiler.enabled}
        - {key: controller.resource.health.persist, path: controller.resource.health.persist}
  - {name: argocd-application-controller-tmp, emptyDir: {}}
  {{- include "argocd.volumes.redisClient" . | nindent 2 }}
{{- end }}
