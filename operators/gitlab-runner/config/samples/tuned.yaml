# A registration token, a cache, a proxy, limits for jobs, and a manager on dedicated nodes.
apiVersion: v1
kind: Secret
metadata:
  name: tuned-token
stringData:
  runner-registration-token: replace-me
---
apiVersion: v1
kind: Secret
metadata:
  name: tuned-cache
stringData:
  accesskey: replace-this-key
  secretkey: replace-this-secret
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tuned-env
data:
  HTTPS_PROXY: http://proxy.example.com:3128
  NO_PROXY: 10.0.0.0/8,.svc
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tuned-jobs
data:
  config.toml: |
    [[runners]]
    [runners.kubernetes]
    memory_limit = "2Gi"
---
apiVersion: apps.gitlab.com/v1beta2
kind: Runner
metadata:
  name: tuned
spec:
  gitlabUrl: https://gitlab.example.com
  token: tuned-token
  tags: linux,large
  concurrent: 4
  env: tuned-env
  config: tuned-jobs
  cacheType: s3
  cacheShared: true
  s3:
    server: s3.example.com
    bucket: ci-cache
    credentials: tuned-cache
  podOverrides:
    tolerations:
      - {key: dedicated, value: ci, effect: NoSchedule}
  podSpec:
    - name: metrics-port
      patchType: strategic
      patch: |
        containers:
          - name: runner
            ports: [{name: metrics, containerPort: 9252}]
