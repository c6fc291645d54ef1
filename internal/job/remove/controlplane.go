package remove

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/fencing"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/etcd"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

// runsControlPlane also goes by the Node's pods, since anybody can take a label off.
func runsControlPlane(cluster *kube.Snapshot, node *corev1.Node) bool {
	return kube.IsControlPlane(node) || slices.ContainsFunc(cluster.Pods, func(pod corev1.Pod) bool {
		return pod.Spec.NodeName == node.Name && controlplane.Mirror(&pod) != nil
	})
}

// inspectControlPlane refuses unless etcd and the API server can do without the node.
func (r *Removal) inspectControlPlane(ctx context.Context, v *fencing.Verdict, cluster *kube.Snapshot) error {
	// What cannot be read is taken for a stacked etcd, which is the careful guess.
	settings, _ := cluster.KubeadmSettings()
	r.mayRunEtcd, r.ips = settings.Etcd.External == nil, ownAddresses(cluster, v.Node())
	if r.mayRunEtcd && r.Dump != nil {
		v.Findings = append(v.Findings,
			checks.NotChecked.Finding("etcd", "its members are taken to be the dump's control planes; a run against the cluster asks etcd", ""))
	}
	leaving, err := r.leavingMember(ctx)
	if leaving != nil {
		v.Add("remove-etcd-member", r.Name)
	}
	if err != nil || v.Node() == nil {
		return err
	}
	endpoints := []string{r.Endpoint}
	if r.Dump == nil {
		if server, err := url.Parse(r.Client.Config.Host); err == nil {
			endpoints = append(endpoints, server.Host)
		}
	}
	return r.refusal(checks.RemoveUnsafe, checkAPIServerWithout(cluster, v.Node(), append(endpoints, settings.Endpoint)...))
}

func (r *Removal) etcdctl() etcd.Etcdctl { return etcd.InPod(r.Client, r.Name) }

func (r *Removal) isMember(m etcd.Member) bool { return m.BelongsTo(r.Name, r.ips) }

// leavingMember returns the node's member, if it has one and etcd keeps its quorum without it.
func (r *Removal) leavingMember(ctx context.Context) (_ *etcd.Member, err error) {
	var members []etcd.Member
	switch {
	case !r.mayRunEtcd:
	case r.Dump != nil:
		members = membersByNodes(r.Dump)
	default:
		members, err = r.etcdctl().Health(ctx)
	}
	if errors.Is(err, etcd.ErrNoPod) {
		return nil, r.refusal(checks.EtcdQuorum, errNoEtcdPod)
	}
	i := slices.IndexFunc(members, r.isMember)
	if i < 0 {
		return nil, err
	}
	if reason := checkQuorumWithout(members, members[i]); reason != nil {
		return nil, r.refusal(checks.EtcdQuorum, reason)
	}
	return &members[i], nil
}

// membersByNodes stands in for etcd's own answer where there is only a dump.
func membersByNodes(cluster *kube.Snapshot) (members []etcd.Member) {
	for i, node := range cluster.Nodes {
		if kube.IsControlPlane(&node) {
			members = append(members, etcd.Member{ID: uint64(i), Name: node.Name, Healthy: kube.Ready(&node)})
		}
	}
	return members
}

// checkAPIServerWithout says why the cluster could not be reached once a control plane is gone.
func checkAPIServerWithout(cluster *kube.Snapshot, node *corev1.Node, endpoints ...string) error {
	if !slices.ContainsFunc(cluster.Nodes, func(other corev1.Node) bool {
		return other.Name != node.Name && kube.IsControlPlane(&other) && kube.Ready(&other)
	}) {
		return diag.WithFix(errors.New("no other control plane is Ready"), "join or repair another control plane first")
	}
	for _, endpoint := range endpoints {
		host, _, err := net.SplitHostPort(endpoint)
		if err != nil {
			host = endpoint
		}
		if host == node.Name || isOneOf(host, addressesOf(node)) {
			return diag.WithFix(fmt.Errorf("the API server is reached at %s, which is this node itself", endpoint),
				"point the cluster's endpoint, and the kubeconfig, at a load balancer or another control plane first")
		}
	}
	return nil
}

func isOneOf(host string, ips []netip.Addr) bool {
	ip, _ := netip.ParseAddr(host)
	return slices.Contains(ips, ip)
}

func addressesOf(node *corev1.Node) []netip.Addr {
	return slices.Concat(kube.InternalIPs(node), kube.ProvidedIPs(node))
}

// ownAddresses leaves out those of a dead Node that another Node has been given since.
func ownAddresses(cluster *kube.Snapshot, node *corev1.Node) []netip.Addr {
	if node == nil {
		return nil
	}
	ips := addressesOf(node)
	for _, other := range cluster.Nodes {
		if !kube.Ready(node) && other.Name != node.Name {
			ips = slices.DeleteFunc(ips, func(ip netip.Addr) bool { return slices.Contains(addressesOf(&other), ip) })
		}
	}
	return ips
}
