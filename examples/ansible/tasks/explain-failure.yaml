# no_log hides a task's output along with its arguments. What kubeadm-vsphere prints holds no secret.
- name: Say why it failed
  ansible.builtin.fail:
    msg: "{{ outcome.stderr_lines | default([]) + outcome.stdout_lines | default([]) }}"
  when: outcome.rc | default(1) != 0
