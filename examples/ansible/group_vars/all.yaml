# Change these here, or with --extra-vars.

# On the workstation: the cluster's description, and what `kubeadm-vsphere render` made of it.
cluster_config: "{{ playbook_dir }}/cluster.yaml"
cluster_bundle: "{{ playbook_dir }}/bundle"

# The node that starts the cluster, makes tokens, drains workers and is upgraded first.
first_control_plane: "{{ groups.control_plane | first }}"

# A command of your own that installs $PACKAGE at $VERSION. Without one, the nodes go by `install` in cluster.yaml, or use apt or dnf.
install_command: ""

# Whether a drain may evict pods with an emptyDir volume, whose content is lost. If not, such a pod stops the upgrade.
delete_emptydir_data: "{{ 'workers' in group_names }}"

# On the nodes. Each revision of the bundle gets its own folder, so that two are never mixed.
node_bundle: "/var/cache/kubeadm-vsphere/bundle-{{ (lookup('file', cluster_bundle + '/SHA256SUMS') | hash('sha256'))[:12] }}"
