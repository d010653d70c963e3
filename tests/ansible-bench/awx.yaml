# For `tools/ansible-bench passes --project` with awx-operator, on a control plane without a node.
#
# The role waits for its database's pod, and after a change to a Deployment for a web pod too. With a web pod it would
# run commands there, so that one goes after the first run, and the resource asks for none.
apiVersion: v1
kind: Pod
metadata:
  name: demo-postgres-15-0
  labels: {app.kubernetes.io/instance: postgres-15-demo}
spec:
  containers: [{name: postgres, image: none}]
status:
  phase: Running
  containerStatuses: [{name: postgres, image: none, imageID: none, ready: true, restartCount: 0}]
---
apiVersion: v1
kind: Pod
metadata:
  name: demo-web
  labels:
    app.kubernetes.io/name: demo-web
    app.kubernetes.io/managed-by: awx-operator
    app.kubernetes.io/component: awx
    bench.opwright.dev/first-run: ""
spec:
  containers: [{name: demo-web, image: none}]
status:
  phase: Running
---
apiVersion: awx.ansible.com/v1beta1
kind: AWX
metadata:
  name: demo
spec:
  replicas: 0
