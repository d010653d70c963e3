apiVersion: v1
kind: Namespace
metadata:
  name: system
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: controller-manager, namespace: system}
spec:
  # The old pod stays until the scenario lowers this, so both pods run for as long as it needs.
  minReadySeconds: 500
  selector: {matchLabels: {control-plane: controller-manager}}
  template:
    metadata: {labels: {control-plane: controller-manager}}
    spec:
      serviceAccountName: controller-manager
      terminationGracePeriodSeconds: 10
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: manager
          image: localhost/notes:incumbent
          args: [--leader-elect, --leader-election-id=notes-lock, "--health-probe-bind-address=:6789"]
          env: [{name: ANSIBLE_GATHERING, value: explicit}]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          livenessProbe: {httpGet: {path: /healthz, port: 6789}, timeoutSeconds: 10, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: 6789}, timeoutSeconds: 10, periodSeconds: 2}
