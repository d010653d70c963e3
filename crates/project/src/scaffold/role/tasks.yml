# Each field of a resource's spec is a variable here, in snake case. The tasks run again whenever the resource or one
# of these objects changes, so they must be safe to repeat.
- name: Run the server
  kubernetes.core.k8s:
    definition:
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: "{{ ansible_operator_meta.name }}"
        namespace: "{{ ansible_operator_meta.namespace }}"
      spec:
        replicas: "{{ replicas }}"
        selector:
          matchLabels:
            app.kubernetes.io/instance: "{{ ansible_operator_meta.name }}"
        template:
          metadata:
            labels:
              app.kubernetes.io/instance: "{{ ansible_operator_meta.name }}"
          spec:
            containers:
              - name: server
                image: "{{ image }}"
