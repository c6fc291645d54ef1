package cli

import (
	"fmt"
	"net/netip"
	"regexp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
)

type ansibleGroup struct {
	Hosts    map[string]ansibleHost  `json:"hosts"`
	Children map[string]ansibleGroup `json:"children,omitempty"`
}

// ansibleHost holds no free text from vCenter, since Ansible runs a variable as a template.
type ansibleHost struct {
	Address    netip.Addr `json:"ansible_host,omitzero"`
	ProviderID string     `json:"provider_id,omitempty"`
}

var notInGroupName = regexp.MustCompile(`\W`)

func ansibleInventory(plan *bootstrap.Plan) ([]byte, error) {
	// The roles' groups exist even when empty, so that playbooks can name them.
	all := ansibleGroup{Hosts: map[string]ansibleHost{}, Children: map[string]ansibleGroup{
		"control_plane": {Hosts: map[string]ansibleHost{}},
		"workers":       {Hosts: map[string]ansibleHost{}},
	}}
	named := map[string]string{}
	for _, node := range plan.Nodes {
		all.Hosts[node.Name] = ansibleHost{node.IPs[0], node.ProviderID}
		role := "workers"
		if node.IsControlPlane() {
			role = "control_plane"
		}
		all.Children[role].Hosts[node.Name] = ansibleHost{}

		for kind, name := range map[string]string{"pool": node.Pool.Name, "region": node.Zone.Region, "zone": node.Zone.Zone} {
			if name == "" {
				continue
			}
			group := kind + "_" + notInGroupName.ReplaceAllString(name, "_")
			if other, taken := named[group]; !taken {
				named[group], all.Children[group] = name, ansibleGroup{Hosts: map[string]ansibleHost{}}
			} else if other != name {
				err := fmt.Errorf("the %ss %q and %q would both be the Ansible group %s", kind, other, name, group)
				return nil, diag.WithFix(err, "rename one of them")
			}
			all.Children[group].Hosts[node.Name] = ansibleHost{}
		}
	}
	return toyaml.Marshal(map[string]ansibleGroup{"all": all})
}
