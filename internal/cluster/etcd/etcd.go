// Package etcd asks a stacked etcd about its members. It goes through the API server, so that no key leaves a control plane.
package etcd

import (
	"cmp"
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

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

// Member is a member of etcd, as etcdctl lists it.
type Member struct {
	ID         uint64   `json:"ID"`
	Name       string   `json:"name"`
	PeerURLs   []string `json:"peerURLs"`
	ClientURLs []string `json:"clientURLs"`
	IsLearner  bool     `json:"isLearner"`

	// Healthy and Fault, which is etcdctl's reason, are set by [Etcdctl.Health] alone.
	Healthy bool   `json:"-"`
	Fault   string `json:"-"`
}

// BelongsTo reports whether the member is a node's. One that never started has no name yet.
func (m Member) BelongsTo(node string, ips []netip.Addr) bool {
	return m.Name == node || slices.ContainsFunc(m.PeerURLs, func(peer string) bool {
		parsed, err := url.Parse(peer)
		if err != nil {
			return false
		}
		ip, _ := netip.ParseAddr(parsed.Hostname())
		return slices.Contains(ips, ip)
	})
}

// Etcdctl runs that program with further arguments.
type Etcdctl func(ctx context.Context, args ...string) ([]byte, error)

// ErrNoPod says that there is no pod to run etcdctl in.
var ErrNoPod = errors.New("no etcd pod is ready")

// InPod runs etcdctl in a ready etcd pod, which has the program and the certificates. exceptNode may be empty.
func InPod(client *kube.Client, exceptNode string) Etcdctl {
	return func(ctx context.Context, args ...string) ([]byte, error) {
		etcdPods := metav1.ListOptions{LabelSelector: "component=etcd,tier=control-plane"}
		pods, err := client.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, etcdPods)
		if err != nil {
			return nil, fmt.Errorf("list etcd's pods: %w", err)
		}
		cluster, err := client.Read(ctx, kube.Nodes, kube.Leases)
		if err != nil {
			return nil, err
		}
		pod := choosePod(cluster, pods.Items, exceptNode)
		if pod == nil {
			return nil, ErrNoPod
		}
		etcd := &pod.Spec.Containers[0]
		endpoint, _, _ := strings.Cut(manifest.Flag(etcd, "advertise-client-urls"), ",")
		return client.Exec(ctx, pod, append([]string{
			"etcdctl", "--endpoints=" + endpoint, "--cacert=" + manifest.Flag(etcd, "trusted-ca-file"),
			"--cert=" + manifest.Flag(etcd, "peer-cert-file"), "--key=" + manifest.Flag(etcd, "peer-key-file"),
			"--dial-timeout=10s", "--command-timeout=15s", "--write-out=json",
		}, args...)...)
	}
}

// choosePod returns the ready pod whose node was heard from last, or nil.
// The pod of a node that has just died or been removed still looks ready for a minute.
func choosePod(cluster *kube.Snapshot, pods []corev1.Pod, exceptNode string) *corev1.Pod {
	ready := lists.Filter(pods, func(pod corev1.Pod) bool {
		host := cluster.Node(pod.Spec.NodeName)
		return host != nil && host.Name != exceptNode && kube.Ready(host) && kube.PodReady(&pod)
	})
	if len(ready) == 0 {
		return nil
	}
	latest := slices.MaxFunc(ready, func(a, b corev1.Pod) int {
		return cluster.Heartbeat(a.Spec.NodeName).Compare(cluster.Heartbeat(b.Spec.NodeName))
	})
	return &latest
}

// Members lists the members.
func (run Etcdctl) Members(ctx context.Context) ([]Member, error) {
	output, err := run(ctx, "member", "list")
	if err != nil {
		return nil, err
	}
	var list struct{ Members []Member }
	if err := json.Unmarshal(output, &list); err != nil || len(list.Members) == 0 {
		return nil, fmt.Errorf("etcdctl member list printed no members: %.200q", output)
	}
	return list.Members, nil
}

// Health is Members with each one's health.
func (run Etcdctl) Health(ctx context.Context) ([]Member, error) {
	members, err := run.Members(ctx)
	if err != nil {
		return nil, err
	}
	// It fails if any member is unhealthy, and still reports on all.
	output, failure := run(ctx, "endpoint", "health", "--cluster")
	var reports []struct {
		Endpoint string
		Health   bool
		Error    string
	}
	if err := json.Unmarshal(output, &reports); err != nil {
		return nil, errors.Join(fmt.Errorf("etcdctl endpoint health printed no report: %.200q", output), failure)
	}
	for i := range members {
		for _, report := range reports {
			if m := &members[i]; slices.Contains(m.ClientURLs, report.Endpoint) {
				m.Healthy, m.Fault = m.Healthy || report.Health, cmp.Or(m.Fault, report.Error)
			}
		}
	}
	return members, nil
}

// Remove takes a member out. The caller passes the gate first.
func (run Etcdctl) Remove(ctx context.Context, m Member) error {
	_, err := run(ctx, "member", "remove", strconv.FormatUint(m.ID, 16))
	return err
}
