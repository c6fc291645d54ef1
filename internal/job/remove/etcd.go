package remove

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

// member is a member of etcd, as etcdctl lists it.
type member struct {
	ID         uint64   `json:"ID"`
	Name       string   `json:"name"`
	PeerURLs   []string `json:"peerURLs"`
	ClientURLs []string `json:"clientURLs"`
	IsLearner  bool     `json:"isLearner"`

	healthy bool
}

// belongsTo reports whether the member is a node's. One that never started has no name yet.
func (m member) belongsTo(node string, ips []netip.Addr) bool {
	return m.Name == node || slices.ContainsFunc(m.PeerURLs, func(peer string) bool {
		parsed, err := url.Parse(peer)
		return err == nil && isOneOf(parsed.Hostname(), ips)
	})
}

// checkQuorumWithout says why etcd could not do without a member.
func checkQuorumWithout(members []member, leaving member) error {
	var healthy int
	var unhealthy []string
	for _, m := range members {
		switch {
		case m.ID == leaving.ID || m.IsLearner:
		case m.healthy:
			healthy++
		default:
			unhealthy = append(unhealthy, m.Name)
		}
	}
	switch remaining := healthy + len(unhealthy); {
	case remaining == 0:
		return diag.WithFix(errors.New("it runs etcd's only voting member"), "join another control plane first")
	case healthy <= remaining/2:
		return diag.WithFix(
			fmt.Errorf("without it, %d of etcd's %d members would be healthy, and a quorum takes %d", healthy, remaining, remaining/2+1),
			"repair or remove "+term.List(unhealthy)+" first")
	}
	return nil
}

// etcdctl runs that program with further arguments.
type etcdctl func(ctx context.Context, args ...string) ([]byte, error)

var errNoEtcdPod = diag.WithFix(errors.New("no etcd pod is ready on another control plane"), "join or repair another control plane first")

// etcdctlOnAnotherNode runs etcdctl in the etcd pod of another node, which has the program and the certificates.
func etcdctlOnAnotherNode(client *kube.Client, node string) etcdctl {
	return func(ctx context.Context, args ...string) ([]byte, error) {
		etcdPods := metav1.ListOptions{LabelSelector: "component=etcd,tier=control-plane"}
		pods, err := client.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, etcdPods)
		if err != nil {
			return nil, fmt.Errorf("list etcd's pods: %w", err)
		}
		cluster, err := client.Read(ctx, kube.Nodes)
		if err != nil {
			return nil, err
		}
		// The pod of a node that was just removed stays for a minute, and still looks ready.
		i := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool {
			host := cluster.Node(pod.Spec.NodeName)
			return host != nil && host.Name != node && kube.Ready(host) && kube.PodReady(&pod)
		})
		if i < 0 {
			return nil, errNoEtcdPod
		}
		etcd := &pods.Items[i].Spec.Containers[0]
		endpoint, _, _ := strings.Cut(manifest.Flag(etcd, "advertise-client-urls"), ",")
		return client.Exec(ctx, &pods.Items[i], append([]string{
			"etcdctl", "--endpoints=" + endpoint, "--cacert=" + manifest.Flag(etcd, "trusted-ca-file"),
			"--cert=" + manifest.Flag(etcd, "peer-cert-file"), "--key=" + manifest.Flag(etcd, "peer-key-file"),
			"--dial-timeout=10s", "--command-timeout=15s", "--write-out=json",
		}, args...)...)
	}
}

func (run etcdctl) members(ctx context.Context) ([]member, error) {
	output, err := run(ctx, "member", "list")
	if err != nil {
		return nil, err
	}
	var list struct{ Members []member }
	if err := json.Unmarshal(output, &list); err != nil || len(list.Members) == 0 {
		return nil, fmt.Errorf("etcdctl member list printed no members: %.200q", output)
	}
	return list.Members, nil
}

// health is members with each one's health.
func (run etcdctl) health(ctx context.Context) ([]member, error) {
	members, err := run.members(ctx)
	if err != nil {
		return nil, err
	}
	// It fails if any member is unhealthy, and still reports on all.
	output, failure := run(ctx, "endpoint", "health", "--cluster")
	var reports []struct {
		Endpoint string
		Health   bool
	}
	if err := json.Unmarshal(output, &reports); err != nil {
		return nil, errors.Join(fmt.Errorf("etcdctl endpoint health printed no report: %.200q", output), failure)
	}
	for i := range members {
		for _, report := range reports {
			members[i].healthy = members[i].healthy || report.Health && slices.Contains(members[i].ClientURLs, report.Endpoint)
		}
	}
	return members, nil
}

func (run etcdctl) remove(ctx context.Context, m member) error {
	_, err := run(ctx, "member", "remove", strconv.FormatUint(m.ID, 16))
	return err
}
