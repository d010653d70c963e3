apiVersion: v1
kind: Secret
metadata:
  name: builder-token
stringData:
  runner-token: glrt-replace-me
---
apiVersion: apps.gitlab.com/v1beta2
kind: Runner
metadata:
  name: builder
spec:
  gitlabUrl: https://gitlab.example.com
  token: builder-token
  buildImage: debian:stable-slim
