package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

// withoutClusterFile leaves the vCenter to be named by the environment, which trusts nothing yet.
func withoutClusterFile(t *testing.T) *vcsim.Server {
	t.Helper()
	sim := atSite(t, twoRacks(), "")
	inFolder(t, map[string]string{"ca.pem": string(sim.CA())})
	for _, variable := range []string{"GOVC_URL", "VSPHERE_THUMBPRINT", "GOVC_TLS_CA_CERTS", "GOVC_INSECURE"} {
		t.Setenv(variable, "")
	}
	t.Setenv("VSPHERE_SERVER", sim.Address())
	return sim
}

func TestAProposedFileRendersOnceItsBlanksAreFilled(t *testing.T) {
	for _, variable := range []string{"VSPHERE_THUMBPRINT", "GOVC_TLS_CA_CERTS", "GOVC_INSECURE"} {
		t.Run(variable, func(t *testing.T) {
			sim := withoutClusterFile(t)
			values := map[string]string{"VSPHERE_THUMBPRINT": sim.Thumbprint(), "GOVC_TLS_CA_CERTS": "ca.pem", "GOVC_INSECURE": "1"}
			t.Setenv(variable, values[variable])
			proposed := run(t, "config", "init", "--folder", "dc1/vm/prod/")
			proposed.expect(t, 0, "folders: [/dc1/vm/prod]", "\n"+siteZones, "value-needed  controlPlane.endpoint")
			save := func(text string) {
				if err := os.WriteFile("cluster.yaml", []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			save(proposed.stdout)
			run(t, "check").expect(t, 2, "kubernetesVersion: is required", "controlPlane.endpoint: is required")
			save(strings.NewReplacer(`kubernetesVersion: ""`, "kubernetesVersion: v1.34.3", `endpoint: ""`, "endpoint: 192.0.2.100").
				Replace(proposed.stdout))
			run(t, "render").expect(t, 0, "for 2 nodes")
			if open := sim.Usage().OpenSessions; open != 0 {
				t.Errorf("%d sessions are still open", open)
			}
		})
	}
}

func TestConfigInitPrintsNoFileWhenItCannotReadTheFolder(t *testing.T) {
	sim := withoutClusterFile(t)
	refused := func(folder string, exit int, texts ...string) {
		t.Helper()
		got := run(t, "config", "init", "--folder", folder)
		got.expectStdout(t, exit, "")
		got.expect(t, exit, texts...)
	}
	refused("/dc1/vm/prod", 3, sim.Thumbprint(), "VSPHERE_THUMBPRINT")
	if logins := sim.Usage().Logins; logins != 0 {
		t.Errorf("%d logins went to a server that is not trusted", logins)
	}
	t.Setenv("VSPHERE_THUMBPRINT", sim.Thumbprint())
	refused("/dc1/vm/nowhere", 1, "folder-not-found")
	refused("/dc1/host", 1, "folder-not-found")
	t.Setenv("VSPHERE_SERVER", "")
	refused("/dc1/vm/prod", 2, "set VSPHERE_SERVER or GOVC_URL")
	run(t, "config", "init").expect(t, 2, `"folder" not set`)
}

func TestConfigInitDraftsMachinesFromATemplate(t *testing.T) {
	sim := withoutClusterFile(t)
	t.Setenv("VSPHERE_THUMBPRINT", sim.Thumbprint())
	for _, vm := range []vcsim.VM{
		{Path: "/dc1/vm/new/ubuntu", Template: true, Host: "/dc1/host/spare/esx-9", NICs: vcsim.On("lab")},
		{Path: "/dc1/vm/mail", NICs: vcsim.On("lab", "198.51.100.40/24")},
	} {
		if err := sim.AddVM(vm); err != nil {
			t.Fatal(err)
		}
	}
	draft := func(folder, template string) []string {
		return []string{
			"config", "init", "--folder", folder, "--template", template, "--kubernetes-version", "1.34.3", "--workers", "1",
			"--addresses", "198.51.100.21-198.51.100.40/24", "--gateway", "198.51.100.1", "--dns", "198.51.100.2,198.51.100.3",
		}
	}
	proposed := run(t, draft("/dc1/vm/new", "/dc1/vm/new/ubuntu")...)
	proposed.expect(t, 0, `endpoint: "198.51.100.39:6443"`, "placement: [{cluster: /dc1/host/spare, datastore: shared}]", "- name: lab\n",
		"\n      count: 3\n", "\n      count: 1\n", `dns: ["198.51.100.2", "198.51.100.3"]`)
	if usage := sim.Usage(); usage.Logins != 1 || usage.OpenSessions != 0 {
		t.Errorf("%d logins, of which %d are still open", usage.Logins, usage.OpenSessions)
	}
	inFolder(t, map[string]string{"cluster.yaml": proposed.stdout, "objects.yaml": "{apiVersion: v1, kind: List, items: []}"})
	planned := run(t, "plan", "--objects", "objects.yaml")
	planned.expect(t, 0, "198.51.100.21", "198.51.100.24")

	missing := run(t, draft("/dc1/vm/new", "/dc1/vm/debian")...)
	missing.expectStdout(t, 1, "")
	missing.expect(t, 1, "template-not-found", "/dc1/vm/new/ubuntu")
	run(t, draft("/dc1/vm/nowhere", "/dc1/vm/new/ubuntu")...).expect(t, 1, "folder-not-found")
	run(t, draft("/dc1/vm/prod", "/dc1/vm/new/ubuntu")...).expect(t, 2, "--folder: holds VMs")
	run(t, "config", "init", "--folder", "/dc1/vm/prod", "--workers", "2").expect(t, 2, "--workers: needs a template")
}
