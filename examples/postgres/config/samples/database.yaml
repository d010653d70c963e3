apiVersion: postgres.examples.opwright.dev/v1alpha1
kind: Database
metadata:
  name: shop
spec:
  connections: 50
  storage:
    size: 1Gi
