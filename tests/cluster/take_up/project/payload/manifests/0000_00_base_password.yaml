apiVersion: v1
kind: Secret
metadata:
  name: password
  annotations: {release.openshift.io/create-only: "true"}
stringData: {password: first}
