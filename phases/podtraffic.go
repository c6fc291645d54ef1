package phases

import (
	"context"
	"net/netip"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/podtraffic"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/probe"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// checkPodTraffic proves TCP from the nodes to CoreDNS's pods on other nodes, once those are ready. It does not note the findings.
func checkPodTraffic(ctx context.Context, rc *run.Context, client *kube.Client, nodes []bootstrap.Node) (bootstrap.Findings, error) {
	cluster, err := rc.Config()
	if err != nil {
		return nil, err
	}
	byName := map[string]bootstrap.Node{}
	check := podtraffic.Check{Client: client, Cluster: cluster, Progress: rc.Progress}
	for _, node := range nodes {
		byName[node.Name], check.Nodes = node, append(check.Nodes, node.Name)
	}
	check.Probe = func(ctx context.Context, name string, targets []netip.AddrPort, patience time.Duration) ([]probe.Result, error) {
		machine, err := rc.Machine(ctx, byName[name])
		if err != nil {
			return nil, err
		}
		args := append([]string{"host", "probe", "--retry-for", patience.String()}, lists.Map(targets, netip.AddrPort.String)...)
		result, _, err := remote.Result[ProbeResult](ctx, machine, remote.Command{Args: args})
		if len(result.Targets) > 0 {
			return result.Targets, nil // a target that fails gives an exit status of 1
		}
		return nil, err
	}
	return check.Run(ctx)
}
