package join

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/cri"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// CheckJoinedSettings finds what on this host does not fit the kubelet settings of the cluster that it joins.
func (n *NodeSetup) CheckJoinedSettings(ctx context.Context, client *kube.Client) bootstrap.Findings {
	configMap, found, err := client.GetConfigMap(ctx, metav1.NamespaceSystem, wellknown.KubeletConfigMap)
	if !found {
		return bootstrap.Findings{checks.NotChecked.Finding("ConfigMap kube-system/"+wellknown.KubeletConfigMap,
			"cannot be read, so the cgroup driver and the pods' DNS were not checked: "+cmp.Or(err, kube.ErrNotFound).Error(), "")}
	}
	return n.checkSettings(ctx, []byte(configMap.Data["kubelet"]))
}

func (n *NodeSetup) initialKubeletConfig() []byte {
	for document := range bytes.SplitSeq(n.Files["init.yaml"], []byte("\n---\n")) {
		if bytes.Contains(document, []byte("kind: "+kubelet.Kind)) {
			return document
		}
	}
	return nil
}

func (n *NodeSetup) checkSettings(ctx context.Context, clusterWide []byte) bootstrap.Findings {
	settings, sockets := n.plannedKubelet(clusterWide), n.runtimeSockets()
	socket := sockets[max(0, slices.IndexFunc(sockets, n.Host.Exists))] // a copy has none
	findings := cri.CheckCgroupDriver(n.Host, socket, settings[cri.CgroupDriverField].Text())
	if n.Cluster.CSI == nil || !n.Host.Live() {
		return findings
	}
	// The CSI controller is not on the host's network, and so does not get its /etc/hosts.
	for _, vcenter := range n.Cluster.VCenters {
		address, listed := n.Host.HostsEntry(vcenter.Server)
		if listed && n.looksUp(vcenter) && !n.Host.PodsResolve(ctx, settings["resolvConf"].Text(), vcenter.Server) {
			findings = append(findings, checks.NameUnresolved.Finding(vcenter.Server,
				"is in this host's /etc/hosts, but not in the DNS that its pods use, so the CSI controller could not reach vCenter",
				"set vcenters[].address to "+address+" in cluster.yaml, or add the name to DNS"))
		}
	}
	return findings
}

// plannedKubelet lays the cluster's settings, the pool's and the node's flags over kubeadm's defaults. It does not merge maps.
func (n *NodeSetup) plannedKubelet(clusterWide []byte) kubelet.Fields {
	fields := kubelet.KubeadmDefaults()
	for _, text := range [][]byte{clusterWide, n.Files[templates.DropInFile]} {
		given, _, _ := kubelet.ParseFields(text) // kubeadm refuses what cannot be read
		maps.Copy(fields, given)
	}
	line, err := kubelet.LoadCommandLine(n.Host)
	if err != nil {
		return fields // checkKubeletFlags reports it
	}
	for _, flag := range line.Flags {
		if kubelet.FieldOf(flag.Name) != "" {
			given, _ := flag.Fields()
			maps.Copy(fields, given)
		}
	}
	return fields
}
