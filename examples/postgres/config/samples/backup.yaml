apiVersion: postgres.examples.opwright.dev/v1alpha1
kind: Backup
metadata:
  name: monday
spec:
  database: shop
