apiVersion: postgres.examples.opwright.dev/v1alpha1
kind: Restore
metadata:
  name: back-to-monday
spec:
  database: shop
  backup: monday
