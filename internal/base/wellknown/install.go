package wellknown

// The commands that we recommend for --install-command. Kubernetes has a repository for each minor release, so each writes the
// source anew, and so serves both an upgrade and a restore. Neither holds a single quote, so that a shell can take it in those.
const (
	// AptInstall holds the package again even after a failure, since apt lifts the hold of what it installs.
	AptInstall = `set -e
repo="https://pkgs.k8s.io/core:/stable:/v$MINOR/deb"
key=/etc/apt/keyrings/kubernetes.asc
install -d -m 755 /etc/apt/keyrings
curl -fsSL -o $key "$repo/Release.key"
chmod 644 $key
echo "deb [signed-by=$key] $repo/ /" >/etc/apt/sources.list.d/kubernetes.list
apt-get update
trap "apt-mark hold $PACKAGE" EXIT
apt-get install --yes --allow-downgrades --allow-change-held-packages \
  -o Dpkg::Options::=--force-confold "$PACKAGE=$VERSION-*"`

	// DnfInstall holds the packages by excluding them from every other dnf command.
	DnfInstall = `set -e
repo="https://pkgs.k8s.io/core:/stable:/v$MINOR/rpm"
printf "%s\n" "[kubernetes]" name=Kubernetes "baseurl=$repo/" gpgcheck=1 "gpgkey=$repo/repodata/repomd.xml.key" \
  "exclude=kubelet kubeadm kubectl cri-tools kubernetes-cni" >/etc/yum.repos.d/kubernetes.repo
dnf install --assumeyes --refresh --setopt=disable_excludes=kubernetes "$PACKAGE-$VERSION"`
)
