//go:build e2efull

package e2e

import (
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

const retiredKeys = "/var/lib/kubeadm-vsphere/backups/encryption-keys/"

func TestARunningClusterIsEncryptedJoinedAndRotated(t *testing.T) {
	t.Parallel()
	f := newFleet(t, newRelease, "cp-1")
	s := steps{t}
	plain := s.run("without encryptSecrets etcd has the plain text", f.startPlain)
	on := s.run("up turns encryption on", f.turnEncryptionOn, plain)
	joined := s.run("dropping the setting keeps the key, and a joining control plane gets it", f.joinWithoutTheSetting, on)
	s.run("a killed rotation is finished by the next, and ends an earlier handover", f.killRotation, joined)
}

func (f *fleet) startPlain(t *testing.T) {
	f.up(t, "host prepare cp-1", "node init cp-1")
	f.useKubeconfig(t)
	f.plantCanary(t)
	if stored := f.secretsInEtcd(t)["default/canary"]; !strings.Contains(stored, canaryValue) {
		t.Errorf("etcd has %q", stored)
	}
	errorIf(t, f.ask(t, "encryption", "rotate", "--yes").is([]string{"change-unsupported encryptSecrets"}))
}

func (f *fleet) turnEncryptionOn(t *testing.T) {
	f.edit(t, "encryptSecrets: true")
	f.up(t, "control-plane update kube-apiserver")
	f.expectEncrypted(t, "key-1-", "cp-1")
}

func (f *fleet) joinWithoutTheSetting(t *testing.T) {
	f.edit(t, "encryptSecrets: false")
	f.BootSpec(t, lab.NodeSpec{Name: "cp-2", Bare: true})
	if c := f.up(t, "host prepare cp-2", "node join cp-2"); !strings.Contains(c.Stdout, "keeps its key") {
		t.Errorf("no warning: %s", c.Stdout)
	}
	f.expectEncrypted(t, "key-1-", "cp-1", "cp-2")
}

func (f *fleet) killRotation(t *testing.T) {
	old, _ := onlyKey(t, f.Node(t, "cp-1"))
	newTicket(t, f.Node(t, "cp-1").Machine, "--control-plane")
	f.Workstation.Run(t, "kubeadm-vsphere", "render")
	f.Workstation.CopyTo(t, f.Node(t, "cp-1").Machine, "bundle")

	run := f.Workstation.Start(t, "kubeadm-vsphere", "encryption", "rotate", "--yes")
	run.WaitForOutput(t, "cp-1: encryption use-key: Restart")
	run.Kill()
	f.Node(t, "cp-1").Run(t, "flock", "/var/lib/kubeadm-vsphere/lock", "true")
	f.expectCanary(t, "cp-1", "cp-2")
	if left := f.Kubectl(t, "-n", "kube-system", "get", "secret", "kubeadm-certs", "--ignore-not-found", "-o", "name"); left != "" {
		t.Errorf("the keys that were handed over are still in %s", left)
	}
	if early := runOnNode(t, f.Node(t, "cp-1").Machine, 1, "encryption", "retire-key", "--bundle", "bundle"); !early.has("encryption-unsafe") {
		t.Errorf("a key was retired while cp-2 writes with it: %+v", early)
	}
	errorIf(t, f.converge(t, "plan").lists("control-plane update kube-apiserver"))

	f.rotate(t, `"resumed": true`, `"retired": "`+old+`"`)
	f.expectEncrypted(t, "key-2-", "cp-1", "cp-2")
	errorIf(t, exists(t, f.Node(t, "cp-1"), retiredKeys+old+".yaml"), exists(t, f.Node(t, "cp-2"), retiredKeys+old+".yaml"))
}

func (f *fleet) rotate(t *testing.T, texts ...string) {
	t.Helper()
	c := f.converge(t, "encryption", "rotate", "--yes")
	fatalIf(t, c.is(nil, texts...))
	if _, secret := onlyKey(t, f.Node(t, "cp-1")); strings.Contains(c.Output(), secret) {
		t.Error("the rotation has printed the key")
	}
}
