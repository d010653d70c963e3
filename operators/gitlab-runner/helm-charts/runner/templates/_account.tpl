{{/* Whether an object of the shared RBAC is absent, or was made for a Runner by this operator or its predecessor. */}}
{{- define "runner.mayManage" }}
{{- $maker := dig "metadata" "labels" "app.kubernetes.io/managed-by" "" . }}
{{- $isShared := dig "metadata" "annotations" "opwright.dev/shared" "" . }}
{{- if or (not .) $isShared (has $maker (list "gitlab-runner-operator" "gitlab-operator")) }}true{{ end }}
{{- end }}

{{/* The manager's account, and whether the chart provides for it. An administrator's binding goes first. */}}
{{- define "runner.account" }}
{{- $account := dict "name" "gitlab-runner-app-sa" "isProvided" true }}
{{- if and .Values.serviceaccount (ne .Values.serviceaccount $account.name) }}
{{- $account = dict "name" .Values.serviceaccount }}
{{- else }}
{{- $binding := lookup "rbac.authorization.k8s.io/v1" "RoleBinding" .Release.Namespace "gitlab-runner-app-rolebinding" }}
{{- $older := and (not $binding) (lookup "rbac.authorization.k8s.io/v1" "RoleBinding" .Release.Namespace "gitlab-runner-rolebinding") }}
{{- $isUsual := eq (dig "roleRef" "name" "gitlab-runner-app-role" $binding) "gitlab-runner-app-role" }}
{{- if or $older (not $isUsual) (not (include "runner.mayManage" $binding)) }}
{{- $account = dict "name" $account.name }}
{{- range (or $older $binding).subjects }}
{{- if and (not $.Values.serviceaccount) (eq .kind "ServiceAccount") (eq (.namespace | default $.Release.Namespace) $.Release.Namespace) }}
{{- $account = dict "name" .name }}
{{- break }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $account }}
{{- end }}

{{/* Whether a pod from before `serviceaccount` was set is still there. It needs its rights until its jobs have ended. */}}
{{- define "runner.isLeavingSharedAccount" }}
{{- $binding := lookup "rbac.authorization.k8s.io/v1" "RoleBinding" .Release.Namespace "gitlab-runner-app-rolebinding" }}
{{- if dig "metadata" "annotations" "opwright.dev/shared" "" $binding }}
{{- range (lookup "v1" "Pod" .Release.Namespace (printf "?app.kubernetes.io/instance=%s-runner" .Release.Name)).items }}
{{- if and (eq .spec.serviceAccountName "gitlab-runner-app-sa") (or (eq .status.phase "Running") .metadata.deletionTimestamp) }}true{{ end }}
{{- end }}
{{- end }}
{{- end }}
