package bootstrap_test

import (
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

func TestTheKeySSH(t *testing.T) {
	const file = `apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: prod
kubernetesVersion: v1.34.3
vcenters: [{server: vc.example.com, folders: [/dc1/vm/prod]}]
controlPlane: {endpoint: 192.0.2.100}
pools: [{name: control-plane, role: control-plane, vms: ["cp-*"]}]
ssh: `
	for value, want := range map[string]string{
		`{user: ops, port: 65535, identityFile: ~/.ssh/not-here, configFile: not here}`: "",
		`{user: ops@example.com}`:        "",
		`{user: 'EXAMPLE\ops'}`:          "",
		`{user: -oProxyCommand=id}`:      "ssh.user",
		`{user: "ops; id"}`:              "ssh.user",
		`{port: 65536}`:                  "ssh.port",
		`{port: -1}`:                     "ssh.port",
		`{configFile: "a\nb"}`:           "ssh.configFile",
		`{identityFile: "x\nhunter2\n"}`: "ssh.identityFile",
	} {
		_, err := bootstrap.Parse("cluster.yaml", []byte(file+value))
		if (err != nil) != (want != "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("ssh: %s gives %v, want a problem at %q", value, err, want)
		}
	}
}
