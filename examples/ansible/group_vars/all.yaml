# Change these here, or with --extra-vars.

# On the workstation: the cluster's description, and what `kubeadm-vsphere render` made of it.
cluster_config: "{{ playbook_dir }}/cluster.yaml"
cluster_bundle: "{{ playbook_dir }}/bundle"

# The node that starts the cluster, makes tokens, drains workers and is upgraded first.
first_control_plane: "{{ groups.control_plane | first }}"

# How a node installs $PACKAGE (kubeadm, then kubelet) at $VERSION, from the repository of $MINOR, and holds it there.
package_manager: apt
install_command: "{{ install_commands[package_manager] }}"
install_commands:
  apt: |
    set -e
    repo="https://pkgs.k8s.io/core:/stable:/v$MINOR/deb"
    key=/etc/apt/keyrings/kubernetes.asc
    install -d -m 755 /etc/apt/keyrings
    curl -fsSL -o $key "$repo/Release.key"
    chmod 644 $key
    echo "deb [signed-by=$key] $repo/ /" >/etc/apt/sources.list.d/kubernetes.list
    apt-get update
    trap "apt-mark hold $PACKAGE" EXIT
    apt-get install --yes --allow-downgrades --allow-change-held-packages \
      -o Dpkg::Options::=--force-confold "$PACKAGE=$VERSION-*"
  dnf: |
    set -e
    repo="https://pkgs.k8s.io/core:/stable:/v$MINOR/rpm"
    printf "%s\n" "[kubernetes]" name=Kubernetes "baseurl=$repo/" gpgcheck=1 "gpgkey=$repo/repodata/repomd.xml.key" \
      "exclude=kubelet kubeadm kubectl cri-tools kubernetes-cni" >/etc/yum.repos.d/kubernetes.repo
    dnf install --assumeyes --refresh --setopt=disable_excludes=kubernetes "$PACKAGE-$VERSION"

# Whether a drain may evict pods with an emptyDir volume, whose content is lost. If not, such a pod stops the upgrade.
delete_emptydir_data: "{{ 'workers' in group_names }}"

# On the nodes. Each revision of the bundle gets its own folder, so that two are never mixed.
node_bundle: "/var/cache/kubeadm-vsphere/bundle-{{ (lookup('file', cluster_bundle + '/SHA256SUMS') | hash('sha256'))[:12] }}"
