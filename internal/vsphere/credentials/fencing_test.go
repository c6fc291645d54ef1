package credentials

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

func TestTheFencingAccountIsNobodyElses(t *testing.T) {
	write := func(user string) string {
		file := filepath.Join(t.TempDir(), "login.yaml")
		if err := os.WriteFile(file, []byte("user: "+user+"\npassword: secret\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		return file
	}
	for user, refusal := range map[string]string{"fence": "", "k8s": "the addons' account", "maker": "machineCredentialsFile"} {
		cluster := &bootstrap.Cluster{Fencing: true, VCenters: []bootstrap.VCenter{
			{FencingCredentialsFile: write(user), MachineCredentialsFile: write("maker@vsphere.local")},
		}}
		accounts, err := new(Resolver).Fencing(cluster, []bootstrap.Account{{User: "k8s@vsphere.local"}})
		switch {
		case refusal == "" && (err != nil || accounts[0].User != user):
			t.Errorf("%s: got %v, %v", user, accounts, err)
		case refusal != "" && (err == nil || !strings.Contains(err.Error(), refusal)):
			t.Errorf("%s: got %v, want %q", user, err, refusal)
		}
	}
}

func TestOneUserIsKnownByAllItsSpellings(t *testing.T) {
	for other, same := range map[string]bool{
		"k8s@vsphere.local": true, "K8S@VSPHERE.LOCAL": true, `VSPHERE.LOCAL\k8s`: true, `VSPHERE\k8s`: true, "k8s": true,
		"fence@vsphere.local": false, "k8s@corp.example": false, `VS\k8s`: false,
	} {
		if SameUser("k8s@vsphere.local", other) != same || SameUser(other, "k8s@vsphere.local") != same {
			t.Errorf("%s: want %t", other, same)
		}
	}
}
