package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

func TestInstallFromTheDebPackage(t *testing.T) {
	dist := filepath.Join(t.TempDir(), "dist")
	onHost(t, lab.Repository(t), nil, "hack/dist.sh", dist, "v1.2.3", "linux/"+runtime.GOARCH)

	node := lab.New(t).Boot(t, "w-1", "")
	node.Run(t, "rm", "/usr/bin/kubeadm-vsphere")
	node.Upload(t, dist, "/root")
	sums := node.Sh(t, "cd dist && sha256sum -c SHA256SUMS")
	for _, file := range []string{"_1.2.3_linux_" + runtime.GOARCH, ".deb", ".rpm"} {
		if !strings.Contains(sums, file+": OK") {
			t.Errorf("no checksum for *%s:\n%s", file, sums)
		}
	}
	node.Sh(t, "dpkg --install dist/*.deb")

	for script, want := range map[string]string{
		"kubeadm-vsphere version":                                                                         "kubeadm-vsphere v1.2.3 ",
		"kubeadm-vsphere demo":                                                                            "cp-1",
		"zcat /usr/share/man/man1/kubeadm-vsphere-join.1.gz":                                              "kubeadm-vsphere v1.2.3",
		". /usr/share/bash-completion/completions/kubeadm-vsphere; complete -p":                           "kubeadm-vsphere",
		"systemctl is-enabled kubeadm-vsphere-{agent,recover}.service || true":                            "disabled\ndisabled\n",
		"systemd-analyze verify --man=no /usr/lib/systemd/system/kubeadm-vsphere-*.service && echo valid": "valid",
		"ldd /usr/bin/kubeadm-vsphere 2>&1 || true":                                                       "not a dynamic executable",
	} {
		if got := node.Sh(t, script); !strings.Contains(got, want) {
			t.Errorf("`%s` printed no %q:\n%s", script, want, got)
		}
	}

	node.Run(t, "dpkg", "--purge", "kubeadm-vsphere")
	if left := node.Sh(t, "find /usr -name '*kubeadm-vsphere*'"); left != "" {
		t.Errorf("purging the package left\n%s", left)
	}
}

func TestInstallWithGoInstall(t *testing.T) {
	const module, version = "github.com/kubeadm-vsphere/kubeadm-vsphere", "v0.99.0"
	dir := t.TempDir()
	origin := filepath.Join(dir, "origin.git")
	onHost(t, dir, nil, "git", "init", "--quiet", "--bare", origin)
	// The release is the working tree, which need not be committed.
	git := []string{"git", "--git-dir", origin, "--work-tree", lab.Repository(t), "-c", "user.name=test", "-c", "user.email=test@example.com"}
	for _, step := range [][]string{{"add", "--all"}, {"commit", "--quiet", "--message=Release"}, {"tag", version}} {
		onHost(t, lab.Repository(t), []string{"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1"}, slices.Concat(git, step)...)
	}

	// A module cache of its own keeps the made-up version out of the real one, which serves the dependencies.
	onHost(t, lab.Repository(t), nil, "go", "mod", "download")
	downloads := filepath.Join(strings.TrimSpace(onHost(t, dir, nil, "go", "env", "GOMODCACHE")), "cache", "download")
	env := []string{
		"GOBIN=" + dir, "GOMODCACHE=" + filepath.Join(dir, "modules"), "GOFLAGS=-trimpath -modcacherw", "CGO_ENABLED=0",
		"GOPROXY=file://" + downloads, "GONOPROXY=" + module, "GOSUMDB=off",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + origin + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GIT_ALLOW_PROTOCOL=file",
	}
	onHost(t, dir, env, "go", "install", module+"/cmd/kubeadm-vsphere@"+version)

	program := filepath.Join(dir, "kubeadm-vsphere")
	if got := onHost(t, dir, nil, program, "version"); !strings.HasPrefix(got, "kubeadm-vsphere v0.99.0 ") {
		t.Errorf("the version is %q", got)
	}
	if got := onHost(t, dir, nil, program, "demo"); !strings.Contains(got, "cp-1") {
		t.Errorf("the demo printed\n%s", got)
	}
}

// onHost runs a command that must succeed outside the lab, and returns its standard output.
func onHost(t *testing.T, dir string, env []string, command ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("`%s`: %v\n%s%s", strings.Join(command, " "), err, stdout, &stderr)
	}
	return string(stdout)
}
