//go:build e2efull

package e2e

import (
	"regexp"
	"testing"
)

func TestMakeLabBuildsAClusterNodeByNode(t *testing.T) {
	m := newMakeLab(t, "SCRIPT=examples/lab/node-by-node.sh")
	m.start(t)
	if status := m.wait(t); status != 0 {
		t.Errorf("make ended with status %d", status)
	}
	for _, row := range []string{
		`cp-1 +Ready .* v1\.34\.3 +192\.0\.2\.11 .* zone-a`,
		`w-1 +Ready .* v1\.34\.3 +192\.0\.2\.12 .* zone-b`,
		`w-2 +Ready .* v1\.34\.3 +192\.0\.2\.13 .* zone-a`,
	} {
		if !regexp.MustCompile(row).MatchString(m.output(t)) {
			t.Errorf("no line matches %s", row)
		}
	}
}

func TestMakeLabGivesTemplatesInPlaceOfNodes(t *testing.T) {
	m := newMakeLab(t, "NODES=none", scriptVariable(t, `set -eux
[ "$(grep -c '^ *count: 1$' cluster.yaml)" = 2 ]
kubeadm-vsphere up --yes
[ "$(ssh -o BatchMode=yes cp-1 'echo $USER@$(hostname)')" = root@cp-1 ]
lab hang w-1
lab power-off w-1
lab power-on w-1
ssh -o BatchMode=yes w-1 test -e /etc/kubernetes/kubelet.conf
lab wipe w-1
ssh -o BatchMode=yes w-1 test ! -e /etc/kubernetes`))
	m.start(t)
	if status := m.wait(t); status != 0 {
		t.Errorf("make ended with status %d", status)
	}
}
