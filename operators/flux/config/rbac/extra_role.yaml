# A HelmRelease may install anything, so the operator has every right, as Flux's helm-controller does.
# `serviceAccountName` and --default-service-account confine a release to less.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flux
rules:
  - {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}
  - {nonResourceURLs: ["*"], verbs: ["*"]}
