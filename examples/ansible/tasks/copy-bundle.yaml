- name: Look for the bundle
  ansible.builtin.shell: cd {{ node_bundle | quote }} && sha256sum --check --quiet SHA256SUMS
  register: bundle_check
  changed_when: false
  failed_when: false

- name: Copy the bundle as one archive
  when: ansible_play_batch | map('extract', hostvars, ['bundle_check', 'rc']) | select | list | length > 0
  block:
    - name: Pack the bundle
      ansible.builtin.shell: archive=$(mktemp) && tar -czf "$archive" -C {{ cluster_bundle | quote }} . && echo "$archive"
      register: archive
      delegate_to: localhost
      become: false
      run_once: true
      changed_when: false

    - name: Make its folder
      ansible.builtin.file:
        path: "{{ node_bundle }}"
        state: directory
        mode: "0755"
      when: bundle_check.rc != 0

    - name: Unpack it
      ansible.builtin.unarchive:
        src: "{{ archive.stdout }}"
        dest: "{{ node_bundle }}"
        extra_opts: [--no-same-owner]
      when: bundle_check.rc != 0

  always:
    - name: Remove the archive
      ansible.builtin.file:
        path: "{{ archive.stdout }}"
        state: absent
      delegate_to: localhost
      become: false
      run_once: true
      changed_when: false
