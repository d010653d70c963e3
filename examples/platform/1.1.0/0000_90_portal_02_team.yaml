apiVersion: platform.examples.opwright.dev/v1
kind: Team
metadata:
  name: administrators
  annotations: {release.openshift.io/create-only: "true"}
spec: {contact: change-me@example.com}
