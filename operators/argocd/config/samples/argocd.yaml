apiVersion: argoproj.io/v1beta1
kind: ArgoCD
metadata:
  name: example
spec:
  server:
    host: argocd.example.com
    ingress:
      enabled: true
  applicationSet: {}
  notifications:
    enabled: true
  rbac:
    policy: |
      g, platform-team, role:admin
  grafana:
    enabled: true
    prometheusURL: http://prometheus.monitoring.svc:9090
