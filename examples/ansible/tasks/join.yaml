- name: Ask whether the node has joined
  ansible.builtin.command:
    argv: [kubeadm-vsphere, prepare, phase, identify, --bundle, "{{ node_bundle }}", -o, json]
  register: identity
  changed_when: false
  failed_when: false # Whatever is wrong, the join will say it.

- name: Make a token, if a node needs one
  ansible.builtin.command: kubeadm-vsphere token --ttl 30m -o json {{ '--control-plane' if 'control_plane' in group_names else '' }}
  when: >-
    ansible_play_batch | map('extract', hostvars, ['identity', 'stdout']) | reject('search', '"joined": true') | list | length > 0
  register: token
  delegate_to: "{{ first_control_plane }}"
  run_once: true
  changed_when: true
  no_log: true

# The secrets go by standard input: Ansible would put `environment` on a command line.
- name: Join
  ansible.builtin.shell:
    cmd: |
      read -r KUBEADM_VSPHERE_TOKEN && read -r KUBEADM_VSPHERE_CERTIFICATE_KEY
      export KUBEADM_VSPHERE_TOKEN KUBEADM_VSPHERE_CERTIFICATE_KEY
      kubeadm-vsphere join --bundle {{ node_bundle | quote }} -o json {{ trust }}
    stdin: "{{ ticket.token | default('') }}\n{{ ticket.certificateKey | default('') }}"
  vars:
    ticket: "{{ token.stdout | default('{}') | from_json }}"
    trust: "{{ ticket.caCertHashes | default([]) | map('regex_replace', '^', '--discovery-token-ca-cert-hash=') | join(' ') }}"
  register: outcome
  changed_when: outcome.rc == 0 and (outcome.stdout | from_json).changed
  failed_when: false
  no_log: true

- ansible.builtin.import_tasks: explain-failure.yaml
