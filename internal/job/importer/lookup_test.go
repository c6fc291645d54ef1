package importer

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/credentials"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

func TestAVCenterThatCannotBeReadIsAFindingOfItsOwn(t *testing.T) {
	sim := vcsim.Run(t, vcsim.Config{VMs: []vcsim.VM{{Path: "/dc/vm/k8s/cp", UUID: uuid(1)}}})
	otherCA := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(otherCA, vcsim.Run(t, vcsim.Config{}).CA(), 0o600); err != nil {
		t.Fatal(err)
	}
	const trustFix = "then set vcenters[].thumbprint"
	for name, c := range map[string]struct{ thumbprint, caFile, cause, fix, marked string }{
		"a wrong thumbprint": {"AB" + strings.Repeat(":AB", 31), "", "is not the one that thumbprint pins", "if it was renewed", "thumbprint"},
		"a wrong CA file":    {"", otherCA, "is not trusted", trustFix, "caFile"},
		"no trust":           {"", "", "is not trusted", trustFix, ""},
		"a wrong password":   {sim.Thumbprint(), "", "rejected the login", "check the password", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("VSPHERE_SERVER", sim.Address())
			t.Setenv("VSPHERE_USER", vcsim.User)
			t.Setenv("VSPHERE_PASSWORD", password)
			t.Setenv("VSPHERE_THUMBPRINT", c.thumbprint)
			t.Setenv("GOVC_TLS_CA_CERTS", c.caFile)
			named, err := credentials.VCenterFromEnvironment()
			if err != nil {
				t.Fatal(err)
			}
			m := load(t, "nodes.yaml", nodeObject("cp", 1, controlPlaneLabel, ""),
				"kubeadm.yaml", clusterHead+"kubernetesVersion: v1.33.4\ncontrolPlaneEndpoint: 192.0.2.1",
				"vsphere.conf", fmt.Sprintf("global: {server: 127.0.0.1, port: %d, thumbprint: %q}", sim.Port(), sim.Thumbprint()))
			m.AddVCenter(named)
			if err := m.FindVMs(t.Context(), LiveFinder(&credentials.Resolver{}, nil)); err != nil {
				t.Fatal(err)
			}

			o := finish(t, m)
			o.says("not-checked", "127.0.0.1", c.cause, c.fix)
			needed := []string{"nodes", "vcenters[0].folders"}
			if c.marked != "" {
				needed = append(needed, "vcenters[0]."+c.marked)
				_, after, _ := strings.Cut(o.text, "the certificate that vCenter presented")
				if _, next, _ := strings.Cut(after, "\n"); !strings.HasPrefix(strings.TrimSpace(next), c.marked+":") {
					t.Errorf("%s is not marked:\n%s", c.marked, o.text)
				}
			}
			o.reports("value-needed", needed...)
			const comment = "# NEEDED: names each VM after its Node, because 127.0.0.1 could not be read; " +
				"correct each vm here and under pools, or import again\nnodes:"
			if !strings.Contains(o.text, comment) || strings.Contains(o.text, `\u000a`) {
				t.Errorf("want the comment %q:\n%s", comment, o.text)
			}
		})
	}
}
