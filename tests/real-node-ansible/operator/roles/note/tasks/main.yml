- name: Wait
  ansible.builtin.command: sleep {{ delay_seconds | int }}
  when: delay_seconds is defined

- name: Leave a process behind
  ansible.builtin.command: sleep 600
  async: 600
  poll: 0

- name: Look for the password
  kubernetes.core.k8s_info:
    kind: Secret
    name: "{{ ansible_operator_meta.name }}"
    namespace: "{{ ansible_operator_meta.namespace }}"
  register: known
  no_log: true

- name: Run the server, and list it in the catalog
  kubernetes.core.k8s:
    template: objects.yaml.j2
    wait: true
    wait_sleep: 1
  no_log: true

- name: Stop if this pod has done the rest, which is slow
  ansible.builtin.meta: end_play
  when: status.stdout | default('') == text and status.servedBy == lookup('env', 'HOSTNAME')
  vars:
    status: "{{ _notes_example_com_note.status | default({}) }}"

- name: Copy the text in
  kubernetes.core.k8s_cp:
    namespace: "{{ ansible_operator_meta.namespace }}"
    pod: "{{ ansible_operator_meta.name }}-0"
    content: "{{ text }}"
    remote_path: /tmp/text

- name: Read it back, with a complaint and an exit code
  kubernetes.core.k8s_exec:
    namespace: "{{ ansible_operator_meta.namespace }}"
    pod: "{{ ansible_operator_meta.name }}-0"
    command: sh -c 'cat /tmp/text; printf complaint >&2; exit 3'
  register: command
  failed_when: command.rc | default(0) != 3

- name: Read the server's log
  kubernetes.core.k8s_log:
    namespace: "{{ ansible_operator_meta.namespace }}"
    name: "{{ ansible_operator_meta.name }}-0"
  register: server

- name: Report
  operator_sdk.util.k8s_status:
    api_version: notes.example.com/v1
    kind: Note
    name: "{{ ansible_operator_meta.name }}"
    namespace: "{{ ansible_operator_meta.namespace }}"
    status:
      stdout: "{{ command.stdout }}"
      stderr: "{{ command.stderr }}"
      code: "{{ command.rc }}"
      log: "{{ server.log_lines[0] }}"
      servedBy: "{{ lookup('env', 'HOSTNAME') }}"
