package cli

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testport"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

// dumpWithoutLogin has a provider that verifies nothing, and lacks that provider's Secret.
const dumpWithoutLogin = `
apiVersion: v1
kind: Node
metadata: {name: node-1}
spec: {providerID: "vsphere://42101010-2020-3030-4040-000000000001"}
status:
  addresses: [{type: InternalIP, address: 192.0.2.11}]
  conditions: [{type: Ready, status: "True"}]
  nodeInfo: {kubeletVersion: v1.34.3, systemUUID: 42101010-2020-3030-4040-000000000001}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cpi, namespace: kube-system}
spec:
  template:
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      volumes: [{name: config, configMap: {name: cloud-config}}]
      containers:
        - name: cpi
          image: mirror.example/cloud-provider-vsphere:v1.34.0
          args: [--cloud-config=/etc/cloud/vsphere.conf]
          volumeMounts: [{name: config, mountPath: /etc/cloud}]
status: {desiredNumberScheduled: 1, numberReady: 1}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: cloud-config, namespace: kube-system}
data:
  vsphere.conf: |
    global: {port: %d, insecureFlag: true, secretName: vc, secretNamespace: kube-system}
    vcenter: {main: {server: 127.0.0.1, datacenters: [dc1]}}
`

func TestALoginGoesOnlyWhereItsUserSentIt(t *testing.T) {
	const folder = "/dc1/vm/found"
	sim := vcsim.Run(t, vcsim.Config{VMs: []vcsim.VM{
		{Path: folder + "/node-1", UUID: "42101010-2020-3030-4040-000000000001", NICs: vcsim.On("k8s", "192.0.2.11/24")},
	}})
	inFolder(t, map[string]string{"dump.yaml": fmt.Sprintf(dumpWithoutLogin, sim.Port()), "ca.pem": string(sim.CA())})
	otherPort := fmt.Sprintf("127.0.0.1:%d", testport.Reserve(t).Port())
	named, wrongPin := "VSPHERE_SERVER="+sim.Address(), "VSPHERE_THUMBPRINT="+strings.Repeat("AB:", 31)+"AB"
	inURL := "VSPHERE_USER= VSPHERE_PASSWORD= GOVC_INSECURE=1 GOVC_URL=" + url.UserPassword(vcsim.User, vcsim.Password).String() + "@"
	unverified := "the login of " + vcsim.User + " to " + sim.Address() + ", without verifying its certificate"

	for _, c := range []struct {
		name, environment, flags string
		logins, doctorExit       int
		says                     []string
	}{
		{"named with its thumbprint", named + " VSPHERE_THUMBPRINT=" + sim.Thumbprint(), "", 1, 0, []string{folder}},
		{"named with its authority", named + " GOVC_TLS_CA_CERTS=ca.pem", "", 1, 0, []string{folder}},
		{"named in a URL with the login", inURL + sim.Address(), "", 1, 0, []string{folder}},
		{"named without trust", named, "--yes", 0, 3, []string{"is not trusted", "VSPHERE_THUMBPRINT"}},
		{"named with another thumbprint", named + " " + wrongPin, "--yes", 0, 3, []string{"not the one that thumbprint pins"}},
		{"another host", "VSPHERE_SERVER=127.0.0.2 GOVC_INSECURE=1", "--yes", 0, 0, []string{"is for 127.0.0.2:443"}},
		{"another port", "GOVC_INSECURE=1 VSPHERE_SERVER=" + otherPort, "--yes", 0, 0, []string{"is for " + otherPort}},
		{"a URL with the login for another port", inURL + otherPort, "--yes", 0, 0, []string{"is for " + otherPort}},
		{"none named", "", "", 0, 0, []string{"warning  not-checked  127.0.0.1", unverified, "pass --yes"}},
		{"none named, in a dry run", "", "--dry-run", 0, 0, []string{"warning  not-checked  127.0.0.1"}},
		{"none named, and confirmed", "", "--yes", 1, 0, []string{folder, unverified}},
		{"none named, with another thumbprint", wrongPin, "--yes", 0, 3, []string{"not the one that thumbprint pins"}},
	} {
		for command, exit := range map[string]int{"doctor": c.doctorExit, "config import": 0} {
			t.Run(command+"/"+c.name, func(t *testing.T) {
				t.Setenv("VSPHERE_USER", vcsim.User)
				t.Setenv("VSPHERE_PASSWORD", vcsim.Password)
				const unset = "VSPHERE_SERVER= GOVC_URL= VSPHERE_THUMBPRINT= GOVC_TLS_CA_CERTS= GOVC_INSECURE= "
				for assignment := range strings.FieldsSeq(unset + c.environment) {
					name, value, _ := strings.Cut(assignment, "=")
					t.Setenv(name, value)
				}
				sim.ResetUsage()
				// A pipe is no terminal, so its "y" confirms nothing.
				runWithInput(t, "y\n", strings.Fields(command+" --objects dump.yaml "+c.flags)...).expect(t, exit, c.says...)
				if logins := sim.Usage().Logins; logins != c.logins {
					t.Errorf("%d logins, want %d", logins, c.logins)
				}
			})
		}
	}
}
