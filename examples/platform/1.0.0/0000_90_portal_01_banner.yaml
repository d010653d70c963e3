apiVersion: v1
kind: ConfigMap
metadata: {name: platform-banner, namespace: kube-public}
data: {text: Welcome to platform 1.0.0}
