package lab

import (
	_ "embed"
	"net/http"
	"os"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
)

const (
	packagesName = "packages.lab.test"
	// PackageRepository has the layout of the Kubernetes project's repositories, and Debian's containerd under /debian.
	// It answers once the lab has a bare node.
	PackageRepository = "http://" + packagesName
)

// AptInstall is the example of an --install-command, with only the server replaced.
func AptInstall(t T) string {
	t.Helper()
	script, err := os.ReadFile(Repository(t, "examples", "install-command", "apt.sh"))
	must(t, err)
	return strings.Replace(strings.TrimSpace(string(script)), wellknown.PackageRepository, PackageRepository, 1)
}

//go:embed scripts/prepare-node.sh
var prepareScript string

// Prepare installs containerd and a version of the Kubernetes packages on a bare node, with apt, and holds the latter.
func (n *Node) Prepare(t T, version string) {
	t.Helper()
	n.Pipe(t, prepareScript, "sh", "-s", version)
}

func (l *Lab) servePackages(t T) {
	t.Helper()
	l.serve(l.listen(t, packagesName, 80), http.FileServer(http.Dir(testbin.Tool(t, "packages"))))
}

// useLabDebian puts the lab's copies of Debian's packages in the place of Debian's servers, which are out of reach.
func (m *Machine) useLabDebian(t T) {
	t.Helper()
	const keyring = "/usr/share/keyrings/lab.asc"
	key, err := os.ReadFile(testbin.Tool(t, "packages", "debian", "Release.key"))
	must(t, err)
	m.WriteFile(t, keyring, string(key))
	m.WriteFile(t, "/etc/apt/sources.list", "deb [signed-by="+keyring+"] "+PackageRepository+"/debian/ /\n")
}
