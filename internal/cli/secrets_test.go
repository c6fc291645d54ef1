package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

const clusterWithAddonAccount = `apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: prod
kubernetesVersion: v1.34.3
vcenters: [{server: vc.invalid, folders: [/dc1/vm/prod], credentialsFile: admin.yaml, addonCredentialsFile: addons.yaml}]
controlPlane: {endpoint: 192.0.2.100}
pools: [{name: cp, role: control-plane, vms: ["cp-*"]}]
csi: {clusterID: prod}
`

func TestSecretsHoldTheAddonsAccountInEveryFormat(t *testing.T) {
	inFolder(t, map[string]string{"cluster.yaml": clusterWithAddonAccount, "addons.yaml": "user: csi@vsphere.local\npassword: 'a\\b\"c#1'\n"})
	cluster, err := bootstrap.Load("cluster.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, format := range []string{"table", "json", "yaml"} {
		got := run(t, "secrets", "-o", format)
		got.expect(t, 0, "vsphere-config-secret", "will log in to vc.invalid as csi@vsphere.local")
		accounts, err := addons.ReadAccounts(cluster, "output", []byte(got.stdout))
		if err != nil || accounts[0] != (bootstrap.Account{User: "csi@vsphere.local", Password: `a\b"c#1`}) ||
			strings.Contains(got.stderr, "c#1") {
			t.Errorf("-o %s gave %v and %v\n%s", format, accounts, err, got.stderr)
		}
	}
}

func TestSecretsPrintsNothingForALoginThatCannotWork(t *testing.T) {
	inFolder(t, map[string]string{"cluster.yaml": clusterWithAddonAccount})
	run(t, "secrets").expect(t, 2, "addons.yaml")
	if err := os.WriteFile("addons.yaml", []byte("user: csi\npassword: x\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	got := run(t, "secrets")
	got.expect(t, 2, "NAME@DOMAIN")
	if got.stdout != "" {
		t.Errorf("printed %q", got.stdout)
	}
}
