package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

const (
	secretText = "readable-only-with-the-archives-key"
	// archiveFile is encrypted to identityFile.
	archiveFile, identityFile = "lab.tar.gz.age", "key.txt"
)

func TestTheOnlyControlPlaneIsWipedAndRestored(t *testing.T) {
	t.Parallel()
	f := newFleet(t, newRelease, "cp-1", "w-1")
	s := steps{t}
	up := s.run("up makes a cluster with encrypted Secrets and backups", func(t *testing.T) {
		f.edit(t, "encryptSecrets: true", "backups: {every: 6h, keep: 2}")
		fatalIf(t, f.converge(t, "up", "--yes").is(nil))
		f.useKubeconfig(t)
	})
	saved := s.run("backup fetches an encrypted archive", f.backUp, up)
	s.run("a cut-off archive is refused", f.refuseCutOffArchive, saved)
	s.run("a bare disk becomes the control plane again, and the worker stays", func(t *testing.T) {
		worker := f.Node(t, "w-1")
		before := fingerprint(t, worker)
		f.Node(t, "cp-1").Wipe(t)
		f.restoreArchive(t)
		f.expectRestored(t, "cp-1", "w-1")
		if stored := f.etcdctl(t, "get", "/registry/secrets/default/before"); !strings.Contains(stored, "k8s:enc:") {
			t.Errorf("etcd has the Secret as %q", stored)
		}
		if diff := cmp.Diff(before, fingerprint(t, worker)); diff != "" {
			t.Errorf("the worker was changed (-before +after):\n%s", diff)
		}
	}, saved)
}

// backUp puts a Secret into the archive, and one into the cluster alone.
func (f *fleet) backUp(t *testing.T) {
	key, err := age.GenerateX25519Identity()
	fatalIf(t, err)
	f.Workstation.WriteFile(t, identityFile, key.String()+"\n")
	f.Kubectl(t, "create", "secret", "generic", "before", "--from-literal=text="+secretText)
	fatalIf(t, f.ask(t, "backup", "--out", archiveFile, "--recipient", key.Recipient().String()).is(nil, `"encrypted": true`))
	f.Kubectl(t, "create", "secret", "generic", "after")
	if got := f.Workstation.Sh(t, "stat -c %a "+archiveFile+"; head -1 "+archiveFile); got != "600\nage-encryption.org/v1\n" {
		t.Errorf("the archive's mode and first line are %q", got)
	}
	if left := f.Node(t, "cp-1").Sh(t, "find /var/lib/kubeadm-vsphere/spool -name 'outgoing*'"); left != "" {
		t.Errorf("the control plane still has %s", left)
	}
}

func restoreArgs(file string) []string {
	return []string{"restore", file, "--identity", identityFile, "--confirm", "lab"}
}

func (f *fleet) refuseCutOffArchive(t *testing.T) {
	f.Workstation.Sh(t, "head -c -100 "+archiveFile+" >cut-off.age")
	f.expectUnchanged(t, func() {
		if v := f.ask(t, restoreArgs("cut-off.age")...); v.ExitCode != 2 || !strings.Contains(v.Stdout, "is damaged") {
			t.Error(v.Result)
		}
	})
}

// expectUnchanged leaves out the backups, which a timer may add to.
func (f *fleet) expectUnchanged(t *testing.T, refused func()) {
	t.Helper()
	state := func() (lines []string) {
		for _, node := range f.Nodes() {
			for line := range strings.Lines(fingerprint(t, node)) {
				if !strings.Contains(line, "/backups/scheduled/") && !strings.Contains(line, "/spool/etcd.db") {
					lines = append(lines, node.Name+": "+line)
				}
			}
		}
		return lines
	}
	before := state()
	refused()
	if diff := cmp.Diff(before, state()); diff != "" {
		t.Errorf("a node was changed (-before +after):\n%s", diff)
	}
	f.Kubectl(t, "get", "secret", "after")
}

// restored is what restore has printed.
type restored struct {
	verdict
	Kept              map[string]string
	Resumed, Verified bool
}

func (f *fleet) restore(t *testing.T, args ...string) restored {
	t.Helper()
	r := restored{verdict: f.converge(t, args...).verdict}
	fatalIf(t, json.Unmarshal([]byte(r.Stdout), &r), r.is(nil))
	if !r.Verified {
		t.Errorf("it is not verified: %s", r.Stdout)
	}
	return r
}

func (f *fleet) restoreArchive(t *testing.T) restored {
	t.Helper()
	return f.restore(t, restoreArgs(archiveFile)...)
}

// expectRestored wants the Secrets as backUp has saved them, these Nodes, and nothing left for up to do.
func (f *fleet) expectRestored(t *testing.T, nodes ...string) {
	t.Helper()
	const secrets = `go-template={{range .items}}{{.metadata.name}} {{.data.text | base64decode}}{{end}}`
	if got := f.Kubectl(t, "get", "secrets", "-o", secrets); got != "before "+secretText {
		t.Errorf("the Secrets are %q", got)
	}
	f.expectReady(t, nodes...)
	f.expectNothingToDo(t)
}

func (f *fleet) etcdctl(t *testing.T, args ...string) string {
	t.Helper()
	var result lab.Result
	lab.Eventually(t, "etcdctl runs", func() error {
		result = f.Workstation.Try(t, append([]string{
			"kubectl", "-n", "kube-system", "exec", "etcd-cp-1", "--", "etcdctl", "--cacert=/etc/kubernetes/pki/etcd/ca.crt",
			"--cert=/etc/kubernetes/pki/etcd/peer.crt", "--key=/etc/kubernetes/pki/etcd/peer.key",
		}, args...)...)
		if result.ExitCode != 0 && !strings.Contains(result.Stderr, "mvcc:") {
			return fmt.Errorf("%s", result)
		}
		return nil
	})
	return result.Output()
}
