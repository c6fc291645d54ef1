- name: Run the upgrade
  ansible.builtin.command:
    argv: "{{ ['kubeadm-vsphere', 'upgrade'] + upgrade_args + common_args }}"
  vars:
    common_args: [--bundle, "{{ node_bundle }}", --install-command, "{{ install_command }}", --yes, -o, json,
                  "--delete-emptydir-data={{ delete_emptydir_data | bool | lower }}"]
  register: outcome
  changed_when: outcome.rc == 0 and (outcome.stdout | from_json).changed
