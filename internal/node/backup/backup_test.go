package backup

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

const instanceConfig = "/var/lib/kubelet/instance-config.yaml"

func etcdPod(tag string) string {
	return "kind: Pod\nspec:\n  containers: [{name: etcd, image: 'registry.k8s.io/etcd:" + tag + "'}]\n"
}

func oldNode(t *testing.T) *host.Host {
	h, _ := hosttest.New(t, map[string]string{
		"/etc/kubernetes/pki/ca.key":  "the private key",
		"/etc/kubernetes/tmp/etcd/db": "kubeadm's own copy",
		host.APIServerManifest:        "old API server",
		host.EtcdManifest:             etcdPod("3.5.21-0"),
		host.KubeletConfig:            "old config",
	})
	must(t, os.Chmod(filepath.Join(h.Root, "/etc/kubernetes/pki/ca.key"), 0o600))
	return h
}

func request() Request {
	return Request{
		Reason: BeforeUpgrade, Kubernetes: "v1.33.4", Time: time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC),
		Paths: []string{host.KubernetesDir, host.KubeletConfig, instanceConfig},
	}
}

func take(t *testing.T, h *host.Host) *Backup {
	t.Helper()
	b, err := Take(t.Context(), h, request())
	must(t, err)
	return b
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRestoreUndoesAnUpgradeAndKeepsWhatOthersAdded(t *testing.T) {
	h := oldNode(t)
	take(t, h)
	must(t, h.Remove("/etc/kubernetes/pki/ca.key"))
	must(t, h.Remove(host.EtcdManifest))
	hosttest.Write(t, h, map[string]string{
		host.APIServerManifest: "new API server", host.KubeletConfig: "new config", instanceConfig: "new", host.PoolDropIn: "new",
		"/etc/kubernetes/audit.yaml": "somebody's",
	})

	b, err := Latest(h)
	must(t, err)
	keptEtcd, err := b.Restore(h)
	must(t, err)

	want := map[string]string{
		"/etc/kubernetes/pki/ca.key": "the private key", "/etc/kubernetes/tmp/etcd/db": "kubeadm's own copy",
		"/etc/kubernetes/audit.yaml": "somebody's",
		host.APIServerManifest:       "old API server", host.EtcdManifest: etcdPod("3.5.21-0"),
	}
	if diff := cmp.Diff(want, hosttest.Files(t, h, "/etc")); diff != "" || keptEtcd {
		t.Errorf("kept etcd: %t\n%s", keptEtcd, diff)
	}
	if diff := cmp.Diff(map[string]string{host.KubeletConfig: "old config"}, hosttest.Files(t, h, host.KubeletDir)); diff != "" {
		t.Error(diff)
	}
	if info, _ := h.Stat("/etc/kubernetes/pki/ca.key"); info.Mode() != 0o600 {
		t.Errorf("the key has mode %v", info.Mode())
	}
	if b.Dir != "/var/lib/kubeadm-vsphere/backups/20260304-050607-upgrade" || b.Kubernetes != "v1.33.4" ||
		b.holds("/etc/kubernetes/tmp/etcd/db") {
		t.Errorf("got %+v", b)
	}
}

func TestABackupIsNamedAsAShellCompletesIt(t *testing.T) {
	h := oldNode(t)
	want := take(t, h).Dir
	for _, name := range []string{"20260304-050607-upgrade", "20260304-050607-upgrade/", "./20260304-050607-upgrade", want + "/"} {
		if b, err := Open(h, name); err != nil || b.Dir != want {
			t.Errorf("%s gives %v, %v", name, b, err)
		}
	}
}

func TestRestoreLeavesAnEtcdThatHasMovedOn(t *testing.T) {
	h := oldNode(t)
	b := take(t, h)
	hosttest.Write(t, h, map[string]string{host.EtcdManifest: etcdPod("3.6.5-0")})
	keptEtcd, err := b.Restore(h)
	must(t, err)
	if manifest, _ := h.ReadFile(host.EtcdManifest); !keptEtcd || string(manifest) != etcdPod("3.6.5-0") {
		t.Errorf("kept: %t\n%s", keptEtcd, manifest)
	}
}

func TestLinkedFoldersAreSavedAndStayLinks(t *testing.T) {
	h := oldNode(t)
	hosttest.Write(t, h, map[string]string{"/srv/ssl/sa.key": "old"})
	must(t, os.Symlink("/srv/ssl", filepath.Join(h.Root, "/etc/kubernetes/ssl")))
	must(t, os.Symlink(".", filepath.Join(h.Root, "/srv/ssl/loop")))
	b := take(t, h)
	hosttest.Write(t, h, map[string]string{"/srv/ssl/sa.key": "new"})
	_, err := b.Restore(h)
	must(t, err)
	key, _ := h.ReadFile("/srv/ssl/sa.key")
	if target, _ := h.Readlink("/etc/kubernetes/ssl"); string(key) != "old" || target != "/srv/ssl" {
		t.Errorf("the key is %q and the link %q", key, target)
	}
}

func TestABackupThatFailsAtAnyStepIsNoBackup(t *testing.T) {
	for failing := 0; ; failing++ {
		h, step := oldNode(t), 0
		h.Gate.Before = func(string) error {
			step++
			if step-1 == failing {
				return errors.New("no space left on device")
			}
			return nil
		}
		if _, err := Take(t.Context(), h, request()); err == nil {
			if failing < 10 {
				t.Fatalf("only %d steps were tried", failing)
			}
			return
		}
		if left := hosttest.Files(t, h, host.BackupDir); len(left) > 0 {
			t.Fatalf("a failure at step %d left %v", failing, left)
		}
	}
}

func TestADamagedBackupIsRefused(t *testing.T) {
	for says, damage := range map[string]map[string]string{
		"damaged copy of /etc/kubernetes/pki/ca.key": {"files/etc/kubernetes/pki/ca.key": "another key"},
		"has format 2":          {"backup.json": `{"version": 2}`},
		"damaged backup.json":   {"backup.json": `{"version": 1, "fil`},
		"no path that a backup": {"backup.json": `{"version": 1, "absent": ["/etc"]}`},
	} {
		h := oldNode(t)
		b := take(t, h)
		for name, content := range damage {
			hosttest.Write(t, h, map[string]string{b.Dir + "/" + name: content})
		}
		if _, err := Latest(h); !diag.IsInput(err) || !strings.Contains(err.Error(), says) {
			t.Errorf("want %q, got %v", says, err)
		}
	}
}

func TestOnlyRootReadsABackupAndNoDryRunShowsIt(t *testing.T) {
	h := oldNode(t)
	b := take(t, h)
	if info, _ := h.Stat(b.Dir); info.Mode().Perm() != 0o700 {
		t.Errorf("the folder has mode %v", info.Mode())
	}
	if second := take(t, h); second.Dir != b.Dir+"-2" {
		t.Errorf("a second backup in that second is %s", second.Dir)
	}
	must(t, h.Remove("/etc/kubernetes/pki/ca.key"))
	var report bytes.Buffer
	h.Gate = &change.Gate{DryRun: true, Report: &report}
	_, err := b.Restore(h)
	must(t, err)
	if want := "would restore /etc/kubernetes/pki/ca.key\n"; report.String() != want || h.Exists("/etc/kubernetes/pki/ca.key") {
		t.Errorf("got %q, want %q", &report, want)
	}
}

func FuzzParseContents(f *testing.F) {
	f.Add([]byte(`{"version": 1, "files": [{"path": "/etc/kubernetes/admin.conf"}], "absent": ["/etc/../x"]}`))
	f.Fuzz(func(t *testing.T, contents []byte) {
		if b, err := parseContents(contents); err == nil {
			for _, name := range b.Paths() {
				if !filepath.IsAbs(name) || strings.Contains(name+"/", "/../") {
					t.Errorf("took the path %q", name)
				}
			}
		}
	})
}
