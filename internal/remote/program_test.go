package remote

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

// buildStandIn links a small program under this one's name, as hack/dist.sh links a release.
func buildStandIn(t *testing.T, version string) []byte {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"go.mod":  "module github.com/kubeadm-vsphere/kubeadm-vsphere/cmd/kubeadm-vsphere\n",
		"main.go": "package main\n\nvar version string\n\nfunc main() { println(version) }\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.Command("go", "build", "-C", dir, "-buildvcs=false", "-trimpath", "-ldflags", "-s -w -X main.version="+version, "-o", "built")
	cmd.Env = append(os.Environ(), "GOOS=linux")
	if said, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	content, err := os.ReadFile(filepath.Join(dir, "built"))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func TestOnlyTheMatchingReleaseBinaryIsTaken(t *testing.T) {
	const version = "v1.2.3+4.gabc1234"
	release, arch := buildStandIn(t, version), runtime.GOARCH
	for name, c := range map[string]struct {
		version, arch, file string
		content             []byte
		failure             string
	}{
		"the same version": {version, arch, "kubeadm-vsphere_1.2.3+4.gabc1234_linux_" + arch, release, ""},
		"none":             {"v1.2.3", "arm64", "kubeadm-vsphere_1.2.2_linux_arm64", release, "need kubeadm-vsphere_1.2.3_linux_arm64"},
		"a renamed one":    {"v1.2.3", arch, "kubeadm-vsphere_1.2.3_linux_" + arch, release, "is not version v1.2.3"},
		"another machine":  {version, "s390x", "kubeadm-vsphere_1.2.3+4.gabc1234_linux_s390x", release, "is not built for linux/s390x"},
		"an error page":    {"v1.2.3", arch, "kubeadm-vsphere_1.2.3_linux_" + arch, []byte("<html>"), "is no build of kubeadm-vsphere"},
		"no version":       {"(devel)", arch, "kubeadm-vsphere_(devel)_linux_" + arch, release, "has no version"},
	} {
		t.Run(name, func(t *testing.T) {
			file := filepath.Join(t.TempDir(), c.file)
			if err := os.WriteFile(file, c.content, 0o600); err != nil {
				t.Fatal(err)
			}
			path, err := findRelease([]string{t.TempDir(), filepath.Dir(file)}, c.version, c.arch)
			switch {
			case c.failure == "" && (err != nil || path != file):
				t.Errorf("got %s, %v", path, err)
			case c.failure != "" && (err == nil || !strings.Contains(err.Error(), c.failure) || !strings.Contains(diag.Fix(err), "make dist")):
				t.Errorf("got %v, want %q and how to get the file", err, c.failure)
			}
		})
	}
}
