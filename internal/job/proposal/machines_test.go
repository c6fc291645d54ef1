package proposal_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/proposal"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

type change func(*proposal.Request, *vcenter.Choices)

func network(path, ref string) vcenter.Network {
	return vcenter.Network{Object: vcenter.Object{Path: path, Ref: ref}, Name: path[strings.LastIndex(path, "/")+1:]}
}

// fromTemplate drafts from a small cloud image in the compute cluster east.
func fromTemplate(edit change) (string, bootstrap.Findings, error) {
	return fromTemplateAt(server, edit)
}

func fromTemplateAt(server bootstrap.VCenter, edit change) (string, bootstrap.Findings, error) {
	request := proposal.Request{
		Template: "/dc1/vm/ubuntu", KubernetesVersion: "1.34.3", ControlPlanes: 3, Workers: 2,
		Addresses: "192.0.2.21-192.0.2.40/24", Gateway: "192.0.2.1", DNS: []string{"192.0.2.2"},
	}
	choices := &vcenter.Choices{
		Template:        vcenter.Template{CPUs: 1, MemoryMB: 1024, DisksMB: []int64{10 << 10}},
		TemplateCluster: "/dc1/host/east", TemplateNetworks: []string{"network-2"},
		Held: map[netip.Addr]string{netip.MustParseAddr("192.0.2.40"): "/dc1/vm/mail"},
		Clusters: []vcenter.ClusterChoice{{Path: "/dc1/host/west"}, {
			Path: "/dc1/host/east",
			Datastores: []vcenter.DatastoreChoice{
				{Name: "local", Path: "/dc1/datastore/local", FreeMB: new(int64(9 << 20))},
				{Name: "small", Path: "/dc1/datastore/small", Shared: true, FreeMB: new(int64(100 << 10))},
				{Name: "a, b", Path: "/dc1/datastore/a, b", Shared: true, FreeMB: new(int64(1 << 20))},
			},
			Networks: []vcenter.Network{network("/dc1/network/backup", "network-1"), network("/dc1/network/k8s", "network-2")},
		}},
	}
	edit(&request, choices)
	machines, err := proposal.NewMachines(server, request)
	if err != nil {
		return "", nil, err
	}
	return machines.Draft(&bootstrap.Inventory{}, choices)
}

func summaryOf(c *bootstrap.Cluster) string {
	text := fmt.Sprintln(c.KubernetesVersion, c.ControlPlane.Endpoint, c.ControlPlane.KubeVIP,
		c.Network.Plugin, c.Network.NodeSubnets, c.Network.PodSubnets, c.Network.ServiceSubnets)
	for _, pool := range c.Pools {
		m := pool.Machines
		text += fmt.Sprintf("%v %d %s %d,%s,%s %v %v\n", pool.VMs, *m.Count, m.Template, m.CPUs, m.Memory, m.Disk, m.Placement, m.Networks)
	}
	return text
}

func TestADraftFromATemplateLoadsAsItIs(t *testing.T) {
	for want, edit := range map[string]change{
		"v1.34.3 192.0.2.39:6443 true flannel [192.0.2.0/24] [10.244.0.0/16] [10.96.0.0/12]\n" +
			"[cp-*] 3 /dc1/vm/ubuntu 2,4Gi,40Gi [{/dc1/host/east a, b  }] [{k8s 192.0.2.21-192.0.2.40 24 192.0.2.1 [192.0.2.2]}]\n" +
			"[w-*] 2 /dc1/vm/ubuntu 2,4Gi,40Gi [{/dc1/host/east a, b  }] [{k8s 192.0.2.21-192.0.2.40 24 192.0.2.1 [192.0.2.2]}]\n": func(
			*proposal.Request, *vcenter.Choices) {
		},
		"api.example.com:6443 false": func(r *proposal.Request, _ *vcenter.Choices) { r.Endpoint = "api.example.com" },
		"192.0.2.254:6443 true":      func(r *proposal.Request, _ *vcenter.Choices) { r.Addresses = "192.0.2.200-192.0.2.255/24" },
		"192.0.2.9:6443 true flannel [] ": func(r *proposal.Request, _ *vcenter.Choices) {
			r.Addresses, r.Gateway, r.Endpoint = "", "", "192.0.2.9"
		},
		"[10.100.0.0/24] [172.30.0.0/16] [172.29.0.0/16]": func(r *proposal.Request, _ *vcenter.Choices) {
			r.Addresses, r.Gateway, r.DNS = "10.100.0.10-10.100.0.20/24", "10.100.0.1", []string{"10.244.0.2"}
		},
		"[2001:db8::20]:6443 true flannel [2001:db8::/64] [fd00:10:244::/56] [fd00:10:96::/112]": func(r *proposal.Request, _ *vcenter.Choices) {
			r.Addresses, r.Gateway = "2001:db8::10-2001:db8::20/64", "fe80::1"
		},
		"2,4Gi, [{/dc1/host/east small  }]": func(r *proposal.Request, _ *vcenter.Choices) { r.Datastore = "/dc1/datastore/small" },
		"8,5000Mi, ": func(_ *proposal.Request, c *vcenter.Choices) {
			c.Template = vcenter.Template{CPUs: 8, MemoryMB: 5000}
		},
		"[k8s-prod-cp-*]": func(_ *proposal.Request, c *vcenter.Choices) { c.Names = []string{"mail", "W-7"} },
		"[{/dc1/network/old/k8s ": func(r *proposal.Request, c *vcenter.Choices) {
			r.Network, c.Clusters[1].Networks[0] = "/dc1/network/old/k8s", network("/dc1/network/old/k8s", "network-3")
		},
	} {
		text, findings, err := fromTemplate(edit)
		if err != nil || len(findings) > 0 {
			t.Fatalf("for %q: %v %v", want, findings, err)
		}
		cluster, err := bootstrap.Parse("cluster.yaml", []byte(text))
		if err != nil {
			t.Fatalf("%v\n%s", err, text)
		}
		if got := summaryOf(cluster); !strings.Contains(got, want) || !strings.Contains(text, "\n      count: 3\n") {
			t.Errorf("got\n%swant %q in it, from\n%s", got, want, text)
		}
	}
}

func TestTheEndpointIsNeverVCentersAddress(t *testing.T) {
	inRange := server
	inRange.Server = "192.0.2.39"
	text, _, err := fromTemplateAt(inRange, func(*proposal.Request, *vcenter.Choices) {})
	if err != nil || !strings.Contains(text, "192.0.2.38:6443") {
		t.Errorf("got %v, and want the endpoint 192.0.2.38:6443 in\n%s", err, text)
	}
}

func TestADraftSaysWhatItStillLacks(t *testing.T) {
	for want, edit := range map[string]change{
		"kubernetesVersion controlPlane.endpoint ": func(r *proposal.Request, _ *vcenter.Choices) {
			r.KubernetesVersion, r.Addresses, r.Gateway = "", "", ""
		},
		"--gateway --dns ": func(r *proposal.Request, _ *vcenter.Choices) { r.Gateway, r.DNS = "", nil },
	} {
		text, findings, err := fromTemplate(edit)
		got := ""
		for _, finding := range findings {
			got += finding.Subject + " "
		}
		_, unloaded := filledIn(strings.Replace(text, `endpoint: ""`, "endpoint: 192.0.2.9", 1))
		if got != want || err != nil || unloaded != nil {
			t.Errorf("lacks %q, want %q: %v %v", got, want, err, unloaded)
		}
	}
}

func TestNoDraftIsMadeFromAGuessOrABadFlag(t *testing.T) {
	for want, edit := range map[string]change{
		"give --compute-cluster, with one of: /dc1/host/west, /dc1/host/east": func(_ *proposal.Request, c *vcenter.Choices) {
			c.TemplateCluster = ""
		},
		"give --datastore, with one of: local": func(_ *proposal.Request, c *vcenter.Choices) {
			c.Clusters[1].Datastores = c.Clusters[1].Datastores[:1]
		},
		"give --network, with one of: backup, k8s": func(_ *proposal.Request, c *vcenter.Choices) { c.TemplateNetworks = nil },
		"placement-not-found /dc1/host/north":      func(r *proposal.Request, _ *vcenter.Choices) { r.ComputeCluster = "/dc1/host/north" },
		"placement-not-found slow":                 func(r *proposal.Request, _ *vcenter.Choices) { r.Datastore = "slow" },
		"network-not-found dmz":                    func(r *proposal.Request, _ *vcenter.Choices) { r.Network = "dmz" },
		"template-unusable":                        func(_ *proposal.Request, c *vcenter.Choices) { c.Template.Running = true },
		"has 5 free, and the VMs and the endpoint need 6": func(r *proposal.Request, _ *vcenter.Choices) {
			r.Addresses = "192.0.2.35-192.0.2.40/24"
		},
		"which /dc1/vm/mail has":            func(r *proposal.Request, _ *vcenter.Choices) { r.Endpoint = "192.0.2.40" },
		"which a name server has":           func(r *proposal.Request, _ *vcenter.Choices) { r.Endpoint = "192.0.2.2" },
		"--endpoint: kube-vip cannot hold":  func(r *proposal.Request, _ *vcenter.Choices) { r.Endpoint = "198.51.100.9" },
		"--endpoint: ":                      func(r *proposal.Request, _ *vcenter.Choices) { r.Endpoint = "a b:c" },
		"--addresses: \"192.0.2.21\" is no": func(r *proposal.Request, _ *vcenter.Choices) { r.Addresses = "192.0.2.21" },
		"--addresses: \"a-b/24\" is no":     func(r *proposal.Request, _ *vcenter.Choices) { r.Addresses = "a-b/24" },
		"--addresses: 33 is no prefix":      func(r *proposal.Request, _ *vcenter.Choices) { r.Addresses = "192.0.2.21/33" },
		"--gateway: 192.0.3.1 is outside":   func(r *proposal.Request, _ *vcenter.Choices) { r.Gateway = "192.0.3.1" },
		"--gateway: needs --addresses":      func(r *proposal.Request, _ *vcenter.Choices) { r.Addresses = "" },
		"--dns: is no address":              func(r *proposal.Request, _ *vcenter.Choices) { r.DNS = []string{"127.0.0.53"} },
		"--workers: -1 is no number":        func(r *proposal.Request, _ *vcenter.Choices) { r.Workers = -1 },
		"--control-planes: must be":         func(r *proposal.Request, _ *vcenter.Choices) { r.ControlPlanes = 0 },
		"--template: \"ubuntu\" is not":     func(r *proposal.Request, _ *vcenter.Choices) { r.Template = "ubuntu" },
		"--kubernetes-version: v1.30.1 is":  func(r *proposal.Request, _ *vcenter.Choices) { r.KubernetesVersion = "1.30.1" },
		"--kubernetes-version: \"1.34\" is": func(r *proposal.Request, _ *vcenter.Choices) { r.KubernetesVersion = "1.34" },
	} {
		text, findings, err := fromTemplate(edit)
		got := ""
		if diag.IsInput(err) {
			got = err.Error()
		}
		for _, finding := range findings {
			got += fmt.Sprintln(finding.Severity, finding.Check, finding.Subject, finding.Message, finding.Fix)
		}
		if text != "" || !strings.Contains(got, want) || err == nil && findings.Err() == nil {
			t.Errorf("got %q and a draft of %d bytes, want a refusal with %q", got, len(text), want)
		}
	}
}
