{{/* What each component may do. */}}

{{- define "argocd.rules.controller" }}
- {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}
{{- end }}

{{- define "argocd.rules.server" }}
- {apiGroups: ["*"], resources: ["*"], verbs: [get, patch, delete]}
- {apiGroups: [""], resources: [secrets, configmaps], verbs: [create, get, list, watch, update, patch, delete]}
- apiGroups: [argoproj.io]
  resources: [applications, applicationsets, appprojects]
  verbs: [create, get, list, watch, update, delete, patch]
- {apiGroups: [""], resources: [events], verbs: [create, list]}
{{- include "argocd.rules.runJobs" . }}
{{- if .Values.webTerminalEnabled }}
- {apiGroups: [""], resources: [pods/exec], verbs: [create]}
{{- end }}
{{- end }}

{{- define "argocd.rules.serverInCluster" }}
- {apiGroups: ["*"], resources: ["*"], verbs: [get, delete, patch]}
- {apiGroups: [argoproj.io], resources: [applications, applicationsets], verbs: [list, watch]}
- {apiGroups: [""], resources: [events], verbs: [list]}
{{- include "argocd.rules.runJobs" . }}
{{- end }}

{{- define "argocd.rules.runJobs" }}
- {apiGroups: [batch], resources: [jobs, cronjobs, cronjobs/finalizers], verbs: [create, update]}
{{- end }}

{{- define "argocd.rules.dex" }}
- {apiGroups: [""], resources: [secrets, configmaps], verbs: [get, list, watch]}
{{- end }}

{{- define "argocd.rules.redis" }}
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
{{- if include "argocd.onOpenShift" . }}
- {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [restricted-v2], verbs: [use]}
{{- end }}
{{- end }}

{{- define "argocd.rules.redisHA" }}
- {apiGroups: [""], resources: [endpoints], verbs: [get]}
{{- include "argocd.rules.redis" . }}
{{- end }}

{{- define "argocd.rules.applicationSet" }}
- apiGroups: [argoproj.io]
  resources: [applications, applicationsets, applicationsets/finalizers]
  verbs: [create, delete, get, list, patch, update, watch]
- {apiGroups: [argoproj.io], resources: [applicationsets/status], verbs: [get, patch, update]}
- {apiGroups: [argoproj.io], resources: [appprojects], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create, get, list, patch, watch]}
- {apiGroups: [""], resources: [secrets, configmaps], verbs: [get, list, watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [58ac56fa.applicationsets.argoproj.io]
  verbs: [get, update, create]
{{- end }}

{{- define "argocd.rules.notifications" }}
- {apiGroups: [argoproj.io], resources: [applications, appprojects], verbs: [get, list, patch, update, watch]}
- {apiGroups: [""], resources: [configmaps, secrets], verbs: [list, watch]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [argocd-notifications-cm], verbs: [get]}
- {apiGroups: [""], resources: [secrets], resourceNames: [argocd-notifications-secret], verbs: [get]}
{{- end }}

{{- define "argocd.rules.notificationsInCluster" }}
- {apiGroups: [argoproj.io], resources: [applications], verbs: [list, watch]}
- {apiGroups: [""], resources: [configmaps, secrets], verbs: [list, watch]}
{{- end }}
