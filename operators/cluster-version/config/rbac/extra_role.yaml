# A payload may hold any kind, roles included, and a later one is not known yet.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cluster-version}
rules:
  - {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}
