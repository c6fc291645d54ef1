# Upgrades a cluster to the bundle's Kubernetes version, one node at a time, and stops at the first failure.
# A second run changes nothing, or goes on where the first one stopped.

- name: Give every node the bundle
  hosts: control_plane:workers
  gather_facts: false
  become: true
  any_errors_fatal: true
  tasks:
    - ansible.builtin.import_tasks: tasks/copy-bundle.yaml

# A control plane has the rights to drain and uncordon itself.
- name: Upgrade the first control plane
  hosts: control_plane
  gather_facts: false
  become: true
  any_errors_fatal: true
  tasks:
    - ansible.builtin.import_tasks: tasks/upgrade.yaml
      vars:
        upgrade_args: [apply]
      when: inventory_hostname == first_control_plane

- name: Upgrade the other control planes
  hosts: control_plane
  serial: 1
  gather_facts: false
  become: true
  any_errors_fatal: true
  tasks:
    - ansible.builtin.import_tasks: tasks/upgrade.yaml
      vars:
        upgrade_args: [node]
      when: inventory_hostname != first_control_plane

- name: Upgrade the workers
  hosts: workers
  serial: 1
  gather_facts: false
  become: true
  any_errors_fatal: true
  vars:
    kubectl: kubectl --kubeconfig /etc/kubernetes/admin.conf
    # Marks a cordon as this playbook's, so that a run that was cut short lifts it and no other.
    cordon_mark: kubeadm-vsphere.dev/cordoned-by-playbook
  tasks:
    - name: Ask whether the node needs upgrading
      ansible.builtin.command:
        argv: [kubeadm-vsphere, upgrade, node, --bundle, "{{ node_bundle }}", --install-command, "{{ install_command }}",
               --skip-phases, drain, --dry-run, -o, json]
      register: rehearsal
      changed_when: false

    - name: Read the Node
      ansible.builtin.command: "{{ kubectl }} get node {{ inventory_hostname }} -o json"
      delegate_to: "{{ first_control_plane }}"
      register: node_before
      changed_when: false

    - name: Upgrade
      vars:
        node: "{{ node_before.stdout | from_json }}"
        needed: "{{ (rehearsal.stdout | from_json).changed }}"
        ours: "{{ cordon_mark in node.metadata.annotations or (needed and not node.spec.unschedulable | default(false)) }}"
      block:
        - name: Mark the cordon
          ansible.builtin.command: "{{ kubectl }} annotate node {{ inventory_hostname }} --overwrite {{ cordon_mark }}=true"
          delegate_to: "{{ first_control_plane }}"
          when: ours
          changed_when: true

        - name: Drain
          ansible.builtin.command: >-
            {{ kubectl }} drain {{ inventory_hostname }} --ignore-daemonsets --timeout 15m
            --delete-emptydir-data={{ delete_emptydir_data | bool | lower }}
          delegate_to: "{{ first_control_plane }}"
          when: needed
          changed_when: true

        - ansible.builtin.import_tasks: tasks/upgrade.yaml
          vars:
            upgrade_args: [node, --skip-phases, drain]
          when: needed

        - name: Uncordon
          ansible.builtin.command: "{{ kubectl }} {{ item }}"
          loop:
            - uncordon {{ inventory_hostname }}
            - annotate node {{ inventory_hostname }} {{ cordon_mark }}-
          delegate_to: "{{ first_control_plane }}"
          when: ours
          changed_when: true
