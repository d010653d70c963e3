{{- $password := randAlphaNum 24 }}
{{- $authority := genCA "web" 36500 }}
apiVersion: v1
kind: Secret
metadata: {name: password}
stringData: {password: {{ quote $password }}, url: "db://web:{{ $password }}@db"}
---
apiVersion: v1
kind: Secret
metadata: {name: authority}
data: {tls.crt: {{ b64enc $authority.Cert }}, tls.key: {{ b64enc $authority.Key }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {greeting: {{ quote .Values.greeting }}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: server}
spec:
  selector: {matchLabels: {app: server}}
  template:
    metadata:
      labels: {app: server}
      annotations: {checksum/password: {{ sha256sum $password | quote }}}
    spec: {containers: [{name: main, image: example.com/server}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: restore}
spec:
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: example.com/restore}]}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: prepare
  annotations: {helm.sh/hook: pre-install}
spec:
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: example.com/prepare}]}}
