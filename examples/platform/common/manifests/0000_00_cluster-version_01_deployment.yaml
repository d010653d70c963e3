# Takes over the Deployment that `opwright manifests --builtin cluster-version` started. As the first level, it brings
# in each release's own operator, which then finishes the upgrade.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: opwright-cluster-version-controller-manager
  namespace: opwright-cluster-version-system
spec:
  replicas: 1
  # Two pods would want the same port of the node.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: opwright-cluster-version, control-plane: controller-manager}
  template:
    metadata:
      labels: {app.kubernetes.io/name: opwright-cluster-version, control-plane: controller-manager}
    spec:
      serviceAccountName: opwright-cluster-version-controller-manager
      # It reaches whichever registry the node does, and works while a release is mending the pods' network.
      hostNetwork: true
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: manager
          image: "{{ .ReleaseImage }}"
          args:
            - --builtin=cluster-version
            - --release-image={{ .ReleaseImage }}
            - --leader-elect
            - --leader-election-id=opwright-cluster-version
            - --health-probe-bind-address=127.0.0.1:9098
            - --metrics-bind-address=0
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: 9098, path: /readyz}
          resources:
            requests: {cpu: "0", memory: 32Mi}
            limits: {memory: 512Mi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, readOnlyRootFilesystem: true}
