// Package testbin gives tests the real programs that hack/install-tools.sh installs.
//
// Only tests with the build tag realbin, and the end-to-end tests, use it. A missing program fails the test.
package testbin

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Latest is the newest installed Kubernetes release.
const Latest = "1.34.3"

// T is the part of testing.TB through which a missing program is reported.
type T interface {
	Helper()
	Fatal(args ...any)
	Fatalf(format string, args ...any)
}

// Versions lists the installed Kubernetes releases, oldest first.
func Versions() []string {
	return []string{"1.29.4", "1.30.3", "1.31.4", "1.32.3", "1.33.4", Latest}
}

// Dir returns the tools folder: $KUBEADM_VSPHERE_TOOLS, or kubeadm-vsphere in the user's cache folder.
func Dir() (string, error) {
	if dir := os.Getenv("KUBEADM_VSPHERE_TOOLS"); dir != "" {
		return filepath.Abs(dir)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("set KUBEADM_VSPHERE_TOOLS: %w", err)
	}
	return filepath.Join(cache, "kubeadm-vsphere"), nil
}

// Path returns a program of a Kubernetes release, such as kubeadm, kubelet, kubectl or kube-apiserver.
// The version's leading v is optional.
func Path(t T, version, name string) string {
	t.Helper()
	return Tool(t, "kubernetes", strings.TrimPrefix(version, "v"), "bin", name)
}

// Tool returns a path inside the tools folder, such as bin/etcd.
func Tool(t T, elem ...string) string {
	t.Helper()
	dir, err := Dir()
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, filepath.Join(elem...))
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v: run `make tools` to install it", err)
	}
	return path
}
