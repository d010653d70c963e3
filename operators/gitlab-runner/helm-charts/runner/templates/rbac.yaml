{{- /* The names are fixed, because users grant more to this account. So the Runners of a namespace share these. */}}
{{- if or (include "runner.account" . | fromJson).isProvided (include "runner.isLeavingSharedAccount" .) }}
{{- if include "runner.mayManage" (lookup "v1" "ServiceAccount" .Release.Namespace "gitlab-runner-app-sa") }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gitlab-runner-app-sa
  labels: {{- include "runner.sharedLabels" . | nindent 4 }}
{{- end }}
{{- if include "runner.mayManage" (lookup "rbac.authorization.k8s.io/v1" "Role" .Release.Namespace "gitlab-runner-app-role") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gitlab-runner-app-role
  labels: {{- include "runner.sharedLabels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources:
      - configmaps
      - persistentvolumeclaims
      - pods
      - pods/attach
      - pods/exec
      - pods/log
      - secrets
      - services
      - services/finalizers
      - services/proxy
      - services/status
    verbs: [create, delete, get, list, patch, update, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get]
  {{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [anyuid]
    verbs: [use]
  {{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gitlab-runner-app-rolebinding
  labels: {{- include "runner.sharedLabels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gitlab-runner-app-role}
subjects:
  - {kind: ServiceAccount, name: gitlab-runner-app-sa, namespace: {{ quote .Release.Namespace }}}
{{- end }}
