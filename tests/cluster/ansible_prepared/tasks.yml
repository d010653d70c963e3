# Each task registers a variable that the test names in its list of results.
- {setup: {gather_subset: min}}
- {probe: {}, register: first}
- {probe: {}, register: second}
- {probe: {}, register: delegated, delegate_to: 127.0.0.1}
- {probe: {act: print}, register: printed}
- {probe: {act: client}, register: client}
- {probe: {act: linger, name: "{{ lookup('env', 'TMPDIR') }}/late"}, register: lingered}
- {probe: {act: exit}, register: exited, ignore_errors: true}
- {probe: {act: raise}, register: raised, ignore_errors: true}
- {probe: {act: die}, register: died, ignore_errors: true}
- {probe: {}, register: with_variable, environment: {MARK: task}}
- {probe: {}, register: in_background, async: 600, poll: 1}
- probe: {}
  register: as_another
  become: true
  become_user: another
  vars: {ansible_become_exe: "sh {{ role_path }}/files/sudo"}
- probe: {}
  register: other_python
  vars: {ansible_python_interpreter: "{{ ansible_playbook_python | dirname }}/../bin/python"}
- {in_shell: {}, register: not_python}
- {probe: {act: import, name: yaml, path: ["{{ role_path }}/files"]}, register: vendored}
- set_fact:
    results: "{{ results | default({}) | combine({item: lookup('vars', item) | dict2items | selectattr('key', 'in', kept) | items2dict}) }}"
  loop: "{{ names }}"
  vars:
    kept: [seen, is_forked, failed, rc, module_stdout, module_stderr]
