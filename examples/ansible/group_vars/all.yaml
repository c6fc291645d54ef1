# Change these here, or with --extra-vars.

# On the workstation: the cluster's description, and what `kubeadm-vsphere render` made of it.
cluster_config: "{{ playbook_dir }}/cluster.yaml"
cluster_bundle: "{{ playbook_dir }}/bundle"

# The node that starts the cluster, makes tokens, drains workers and is upgraded first.
first_control_plane: "{{ groups.control_plane | first }}"

# How a node installs $PACKAGE (kubeadm, then kubelet) at $VERSION. $MINOR is there too, for choosing a repository.
install_command: >-
  apt-get update && apt-get install --yes --allow-change-held-packages "$PACKAGE=$VERSION-*"

# Whether a drain may evict pods with an emptyDir volume, whose content is lost. If not, such a pod stops the upgrade.
delete_emptydir_data: "{{ 'workers' in group_names }}"

# On the nodes. Each revision of the bundle gets its own folder, so that two are never mixed.
node_bundle: "/var/cache/kubeadm-vsphere/bundle-{{ (lookup('file', cluster_bundle + '/SHA256SUMS') | hash('sha256'))[:12] }}"
