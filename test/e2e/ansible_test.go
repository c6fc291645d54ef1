//go:build e2efull

package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

func TestAnsibleBringsAClusterUpAndUpgradesIt(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	ws := l.Workstation
	ws.Upload(t, lab.Repository(t, "examples", "ansible"), "/root")
	ws.Run(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "/root/.ssh/id_ed25519")
	for _, name := range []string{"cp-1", "cp-2", "w-1", "w-2"} {
		node := l.Boot(t, name, "1.33.4")
		node.WriteFile(t, ".ssh/authorized_keys", ws.ReadFile(t, ".ssh/id_ed25519.pub"))
		ws.Sh(t, "ssh-keyscan "+node.IP+" >>.ssh/known_hosts")
	}
	render := func(version string) {
		ws.WriteFile(t, "ansible/cluster.yaml", l.ClusterYAML(t, version))
		ws.Sh(t, "cd ansible && kubeadm-vsphere render --out bundle && kubeadm-vsphere discover -o ansible >inventory.yaml")
	}

	render("1.33.4")
	playTwice(t, l, "bring-up.yaml")
	l.Connect(t, l.Node(t, "cp-1"))
	expectFleetAt(t, l, "v1.33.4")

	l.Kubectl(t, "cordon", "w-2")
	render("1.34.3")
	playTwice(t, l, "upgrade.yaml")
	expectFleetAt(t, l, "v1.34.3")
	if got := l.Kubectl(t, "get", "nodes", "--field-selector=spec.unschedulable=true", "-o", "name"); got != "node/w-2\n" {
		t.Errorf("only w-2, which was cordoned before, should be cordoned, but these are:\n%s", got)
	}
}

// playTwice expects a playbook to change all four nodes, then none, and to print no secret however verbose.
func playTwice(t *testing.T, l *lab.Lab, playbook string) {
	t.Helper()
	secret := regexp.MustCompile(regexp.QuoteMeta(vcsim.Password) + `|\b[a-z0-9]{6}\.[a-z0-9]{16}\b|certificateKey\W+[0-9a-f]{64}`)
	for _, wantChanged := range []int{4, 0} {
		output := l.Workstation.Sh(t, `cd ansible && ansible-playbook -vvv --user root 2>&1 `+playbook+
			` --extra-vars '{"install_command": "lab-install $PACKAGE $VERSION"}'`)
		_, recap, _ := strings.Cut(output, "PLAY RECAP")
		t.Log(playbook, recap)
		if changed := regexp.MustCompile(`changed=[1-9]`).FindAllString(recap, -1); len(changed) != wantChanged {
			t.Errorf("%s changed %d nodes, want %d", playbook, len(changed), wantChanged)
		}
		if found := secret.FindString(output); found != "" {
			t.Errorf("%s printed the secret %s", playbook, found)
		}
	}
}

func expectFleetAt(t *testing.T, l *lab.Lab, version string) {
	t.Helper()
	for _, want := range l.Nodes() {
		node := l.WaitUntilReady(t, want.Name)
		if got := node.Status.NodeInfo.KubeletVersion; got != version || node.Spec.ProviderID != want.ProviderID() {
			t.Errorf("%s is at %s with %s, want %s with %s", want.Name, got, node.Spec.ProviderID, version, want.ProviderID())
		}
	}
}
