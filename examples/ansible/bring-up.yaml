# Brings a cluster up from a bundle, or adds the nodes that it lacks. A second run changes nothing.

- name: Give every node the bundle
  hosts: control_plane:workers
  gather_facts: false
  become: true
  any_errors_fatal: true
  tasks:
    - ansible.builtin.import_tasks: tasks/copy-bundle.yaml

- name: Start the cluster
  hosts: control_plane
  gather_facts: false
  become: true
  any_errors_fatal: true
  tasks:
    - name: On the first control plane
      when: inventory_hostname == first_control_plane
      block:
        - name: Make the addons' Secrets on the workstation
          ansible.builtin.command:
            argv: [kubeadm-vsphere, secrets, --config, "{{ cluster_config }}"]
          register: secrets
          delegate_to: localhost
          become: false
          changed_when: false
          failed_when: false
          no_log: true

        - name: Say why they could not be made
          ansible.builtin.fail:
            msg: "{{ secrets.stderr | default('kubeadm-vsphere is not installed on the workstation') }}"
          when: secrets.rc != 0

        - name: Init
          ansible.builtin.command:
            argv: [kubeadm-vsphere, init, --bundle, "{{ node_bundle }}", --secrets, /dev/stdin, -o, json]
            stdin: "{{ secrets.stdout }}"
          register: outcome
          changed_when: outcome.rc == 0 and (outcome.stdout | from_json).changed
          failed_when: false
          no_log: true

        - ansible.builtin.import_tasks: tasks/explain-failure.yaml

- name: Join the other control planes, one etcd member at a time
  hosts: control_plane
  serial: 1
  gather_facts: false
  become: true
  any_errors_fatal: true
  tasks:
    - ansible.builtin.import_tasks: tasks/join.yaml
      when: inventory_hostname != first_control_plane

- name: Join the workers
  hosts: workers
  serial: 50
  gather_facts: false
  become: true
  tasks:
    - ansible.builtin.import_tasks: tasks/join.yaml
