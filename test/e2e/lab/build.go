package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
)

const module = "github.com/kubeadm-vsphere/kubeadm-vsphere"

var repository = sync.OnceValues(func() (string, error) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	return strings.TrimSpace(string(dir)), err
})

// Repository returns a path in the checkout under test.
func Repository(t T, elem ...string) string {
	t.Helper()
	root, err := repository()
	must(t, err)
	return filepath.Join(root, filepath.Join(elem...))
}

// build compiles the product and the stand-in provider into bin/e2e, where the next run finds them up to date.
var build = sync.OnceValue(func() error {
	root, err := repository()
	if err != nil {
		return err
	}
	for dir, program := range map[string]string{".": "./cmd/kubeadm-vsphere", "test/e2e": "./standin"} {
		cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", filepath.Join(root, "bin", "e2e")+"/", program)
		cmd.Dir, cmd.Env = filepath.Join(root, dir), append(os.Environ(), "CGO_ENABLED=0")
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("building %s: %w\n%s", program, err, output)
		}
	}
	return nil
})

func buildPrograms(t T) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Fatal("the lab makes namespaces and cgroups, which needs root")
	}
	if runsUpstream() {
		UpstreamPrograms(t)
	}
	must(t, build())
}

// labFolder lists what every machine and container sees, read-only, under /lab.
func labFolder(t T) map[string]string {
	t.Helper()
	testbin.Tool(t, "bin", "etcd")
	testbin.Tool(t, "bin", "coredns")
	mounts := map[string]string{
		"/lab/build":    Repository(t, "bin", "e2e"),
		"/lab/provider": Repository(t, "bin", "e2e", "standin"),
		"/lab/tools":    testbin.Tool(t, "bin"),
		"/lab/os":       testbin.Tool(t, "rootfs"),
	}
	for _, version := range testbin.Versions() {
		mounts["/lab/kubernetes/"+version] = testbin.Tool(t, "kubernetes", version)
	}
	if runsUpstream() {
		mounts[upstreamDir] = UpstreamPrograms(t)
	}
	return mounts
}
