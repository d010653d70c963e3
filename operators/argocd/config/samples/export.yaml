apiVersion: argoproj.io/v1alpha1
kind: ArgoCDExport
metadata:
  name: nightly
spec:
  argocd: example
  schedule: "0 2 * * *"
