- kubernetes.core.k8s_info: {kind: Secret, name: password, namespace: "{{ ansible_operator_meta.namespace }}"}
  register: found
- kubernetes.core.k8s:
    namespace: "{{ ansible_operator_meta.namespace }}"
    definition:
      - apiVersion: v1
        kind: Secret
        metadata: {name: password}
        data:
          password: "{{ found.resources[0].data.password if found.resources else 999999999 | random | string | b64encode }}"
      - apiVersion: v1
        kind: PersistentVolumeClaim
        metadata: {name: data}
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: server}
        spec:
          selector: {matchLabels: {app: server}}
          template:
            metadata: {labels: {app: server}}
            spec: {containers: [{name: main, image: example.com/server}]}
