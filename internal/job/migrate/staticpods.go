package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

func (n *NodeMigration) planStaticPods() error {
	n.pods = map[controlplane.Component][]byte{}
	for _, component := range components {
		manifest := controlplane.Find(n.present.Manifests, component)
		if manifest == nil {
			continue
		}
		args := manifest.Args()
		if next := withoutInTree(component, args); !slices.Equal(next, args) {
			content, err := manifest.Edit(next, args.Value(flagConfig))
			if err != nil {
				return err
			}
			n.pods[component] = content
		}
	}
	return nil
}

// SwitchStaticPods restarts each component that has in-tree flags without them, and goes on only once it is ready.
// It waits for the others too, since an earlier run may have been cut off between the write and the wait.
func (n *NodeMigration) SwitchStaticPods(ctx context.Context, client *kube.Client) error {
	for _, component := range components {
		manifest := controlplane.Find(n.present.Manifests, component)
		if manifest == nil {
			continue
		}
		if content, edited := n.pods[component]; edited {
			n.Progress.Printf("%s restarts without the in-tree provider", component)
			if err := (kubelet.File{Path: component.Path(), Content: content}).Write(n.Host); err != nil {
				return err
			}
		}
		if n.Host.Gate.DryRun {
			continue
		}
		if err := n.awaitMirror(ctx, client, component, withoutInTree(component, manifest.Args())); err != nil {
			return diag.WithFix(fmt.Errorf("%s is not ready with the flags of %s: %w", component, component.Path(), err),
				"read its log under /var/log/pods, or go back with `kubeadm-vsphere upgrade restore`")
		}
	}
	return nil
}

func (n *NodeMigration) awaitMirror(
	ctx context.Context, client *kube.Client, component controlplane.Component, args controlplane.Args,
) error {
	return wait.For(ctx, func(ctx context.Context) error {
		pod, err := client.CoreV1().Pods(metav1.NamespaceSystem).Get(ctx, string(component)+"-"+n.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if mirror := controlplane.Mirror(pod); mirror == nil || !slices.Equal(mirror.Args(), args) {
			return errors.New("the kubelet has not started it anew")
		}
		if !kube.PodReady(pod) {
			return errors.New("its pod is not Ready")
		}
		return nil
	})
}
