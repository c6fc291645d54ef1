package reconfigure

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/applied"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

// ClusterPlan is what the cluster's own objects show: kubeadm-config, kube-proxy and CoreDNS.
type ClusterPlan struct {
	Changes  Changes
	Findings bootstrap.Findings

	objects *kube.Snapshot
	wanted  applied.ControlPlane
	// record is the cluster's or, if it has none yet, made from a node's.
	record   applied.Cluster
	recorded bool
	// config is kubeadm-config as it is, and next as it is to be.
	config, next *controlplane.Config
	proxy        proxyChange
	// lacksEncryption says that cluster.yaml has encryptSecrets, and an API server runs without it. Only CompareRunning sets it.
	lacksEncryption bool
	// coreDNS is the Deployment as it is to be, or nil if kubeadm has none.
	coreDNS *appsv1.Deployment
}

// CompareCluster reads nothing and changes nothing. fallback stands for the cluster's record if there is none, and may be empty.
func CompareCluster(objects *kube.Snapshot, wanted, fallback applied.ControlPlane) (_ *ClusterPlan, err error) {
	p := &ClusterPlan{objects: objects, wanted: wanted}
	if p.record, p.recorded, err = applied.ReadCluster(objects); err != nil {
		return nil, err
	}
	if !p.recorded {
		p.record = applied.Cluster{Config: fallback, Addons: fallback}
	}
	if p.config, err = controlplane.ReadConfig(objects); err != nil {
		return nil, err
	}
	if err := p.compareConfig(); err != nil {
		return nil, err
	}
	if err := p.compareProxy(); err != nil {
		return nil, err
	}
	return p, p.compareCoreDNSImage()
}

func (p *ClusterPlan) compareConfig() error {
	before, err := p.record.Config.Config()
	if err != nil {
		return err
	}
	wanted, err := p.wanted.Config()
	if err != nil {
		return err
	}
	p.next = p.config.Copy()
	update, err := p.next.Update(before, wanted)
	if err != nil {
		return fmt.Errorf("%s: %w", controlplane.ConfigName, err)
	}
	for _, d := range update.Changes() {
		p.Changes.Add(subjectOf(d.Path), describe(d))
		p.checkKeepsSecretsReadable(d)
	}
	p.Findings = append(p.Findings, driftOf(update, controlplane.ConfigName, "clusterConfiguration")...)
	return p.compareFixed(before, wanted)
}

func subjectOf(path []string) string {
	switch {
	case slices.Contains(path, CertSANs):
		return CertSANs
	case controlplane.ComponentAt(path) != "":
		return string(controlplane.ComponentAt(path))
	}
	return KubeadmConfig
}

// compareFixed looks at the settings that a running cluster cannot take a change to.
func (p *ClusterPlan) compareFixed(before, wanted *controlplane.Config) error {
	var sides [4]controlplane.Settings
	for i, config := range []*controlplane.Config{p.config, controlplane.EmptyConfig(), before, wanted} {
		settings, err := config.Fixed()
		if err != nil {
			return err
		}
		sides[i] = settings
	}
	have, stock, had, want := sides[0], sides[1], sides[2], sides[3]
	for _, name := range have.Unlike(want) {
		differs := fmt.Sprintf("is %s by cluster.yaml and %s in %s", want.ShownOrUnset(name), have.ShownOrUnset(name), controlplane.ConfigName)
		asked := want[name] != stock[name]
		if p.record.Config.ClusterConfiguration != "" {
			asked = want[name] != had[name]
		}
		switch {
		case name == "clusterName", name == "controlPlaneEndpoint" && have[name] != "", isDroppedByUpgrade(name, have, want, wanted):
			// Another name or endpoint is another cluster, which is refused. So this is kubeadm's default name, or another spelling.
		case strings.HasPrefix(name, "networking."), asked && !isOftenUnrecorded(name, p.record.Config):
			p.Findings = append(p.Findings, checks.ChangeUnsupported.Finding(name, differs+", and a running cluster cannot take that change",
				"put the cluster's value back into cluster.yaml; for another, build a new cluster, or change it by hand and in kubeadm-config"))
		default:
			p.Findings = append(p.Findings, checks.Drift.Finding(name, differs+", and `up` does not change that",
				"give it the cluster's value in cluster.yaml, under clusterConfiguration"))
		}
	}
	return nil
}

// isOftenUnrecorded is for a cluster that others have made. Its kubeadm-config may lack what is true of it all the same.
func isOftenUnrecorded(name string, record applied.ControlPlane) bool {
	return record.ClusterConfiguration == "" &&
		slices.Contains([]string{"controlPlaneEndpoint", "dns.disabled", "proxy.disabled"}, name)
}

// isDroppedByUpgrade reports whether a setting is one of kubeadm's feature gates that the wanted release refuses.
func isDroppedByUpgrade(name string, have, want controlplane.Settings, wanted *controlplane.Config) bool {
	gate, isGate := strings.CutPrefix(name, "featureGates.")
	if !isGate || want[name] != "" || wanted.Version() == nil {
		return false
	}
	_, refused := release.RefusedKubeadmGate(int(wanted.Version().Minor()), gate, have[name])
	return refused
}
