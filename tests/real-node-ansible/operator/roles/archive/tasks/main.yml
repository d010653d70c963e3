- name: Copy the text out of the server, which must still run
  kubernetes.core.k8s_cp:
    namespace: "{{ ansible_operator_meta.namespace }}"
    pod: "{{ ansible_operator_meta.name }}-0"
    state: from_pod
    remote_path: /tmp/text
    local_path: /tmp/{{ ansible_operator_meta.name }}.txt

- name: Add it to the archive
  kubernetes.core.k8s:
    state: patched
    kind: ConfigMap
    name: archive
    namespace: catalog
    definition:
      data: "{{ {ansible_operator_meta.name: lookup('file', '/tmp/' ~ ansible_operator_meta.name ~ '.txt')} }}"
