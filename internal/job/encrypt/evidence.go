package encrypt

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/encryption"
)

// need is what a step asks of every other API server.
type need struct {
	// metBy gets the keys that a pod announces, which may be none.
	metBy func([]encryption.Name) bool
	// otherwise and fix word the refusal.
	otherwise, fix string
}

const addThere = "run `kubeadm-vsphere encryption add-key --from FILE` there, with this node's key file; or `kubeadm-vsphere up`"

var hasKeyFile = need{
	metBy:     func(keys []encryption.Name) bool { return !slices.Equal(keys, []encryption.Name{encryption.Identity}) },
	otherwise: "would not start after an upgrade, for lack of the key file",
	fix:       addThere,
}

func hasOnly(names []encryption.Name) need {
	return need{
		metBy: func(keys []encryption.Name) bool {
			return !slices.ContainsFunc(keys, func(key encryption.Name) bool { return !slices.Contains(names, key) })
		},
		otherwise: "is in another change of keys than one to " + describe(names),
		fix:       "finish that with `kubeadm-vsphere up`, or give --from that node's key file",
	}
}

func readsWith(name encryption.Name) need {
	return need{
		metBy:     func(keys []encryption.Name) bool { return slices.Contains(keys, name) },
		otherwise: "may be unable to read what " + string(name) + " writes",
		fix:       addThere,
	}
}

func writesWith(name encryption.Name) need {
	return need{
		metBy:     func(keys []encryption.Name) bool { return len(keys) > 0 && keys[0] == name },
		otherwise: "may still write with another key than " + string(name),
		fix:       "run `kubeadm-vsphere encryption use-key` there, or `kubeadm-vsphere up`",
	}
}

// checkOthers refuses unless every other control plane's mirror pod shows what is needed.
func (c *ControlPlane) checkOthers(ctx context.Context, needed need) error {
	servers, err := c.apiServers(ctx)
	if err != nil {
		return err
	}
	delete(servers, c.Node)
	var findings bootstrap.Findings
	for _, node := range slices.Sorted(maps.Keys(servers)) {
		if servers[node] == nil {
			findings = append(findings, checks.EncryptionUnsafe.Finding(node,
				"is a control plane with no API server's pod, so its keys are not known",
				"bring its kubelet and API server back, or take it out with `kubeadm-vsphere remove "+node+"`"))
		} else if keys := encryption.Announced(servers[node]); !needed.metBy(keys) {
			findings = append(findings, checks.EncryptionUnsafe.Finding(node,
				"has an API server whose pod shows the keys "+describe(keys)+", so it "+needed.otherwise, needed.fix))
		}
	}
	return findings.Err()
}

// apiServers returns the mirror pods by node, and nil for a control plane that has none. A joining one has its pod before its label.
func (c *ControlPlane) apiServers(ctx context.Context) (map[string]*controlplane.Manifest, error) {
	nodes, err := c.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list Nodes: %w", err)
	}
	pods, err := c.Client.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: "component=kube-apiserver"})
	if err != nil {
		return nil, fmt.Errorf("list the API servers' pods: %w", err)
	}
	servers := map[string]*controlplane.Manifest{}
	for _, node := range nodes.Items {
		if kube.IsControlPlane(&node) {
			servers[node.Name] = nil
		}
	}
	for _, pod := range pods.Items {
		if metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey) && pod.Name == "kube-apiserver-"+pod.Spec.NodeName {
			servers[pod.Spec.NodeName] = controlplane.Mirror(&pod)
		}
	}
	return servers, nil
}

// awaitMirror waits until the other control planes can see what this one's manifest announces.
func (c *ControlPlane) awaitMirror(ctx context.Context) error {
	if c.Host.Gate.DryRun {
		return nil
	}
	return wait.For(ctx, func(ctx context.Context) error {
		servers, err := c.apiServers(ctx)
		if own := servers[c.Node]; err == nil && (own == nil || !slices.Equal(encryption.Announced(own), encryption.Announced(c.manifest))) {
			return errors.New("the kubelet has not renewed the API server's mirror pod; `journalctl -u kubelet` may say why")
		}
		return err
	})
}
