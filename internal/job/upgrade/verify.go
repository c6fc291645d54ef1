package upgrade

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// Verify waits until the Node has the target's version, its provider ID and its address,
// and is as Ready as it was. It then reads the settings back.
func (u *NodeUpgrade) Verify(ctx context.Context) (bootstrap.Findings, error) {
	if u.Host.Gate.DryRun {
		u.Host.Gate.Announce("check the version, readiness, provider ID, address and settings of Node " + u.Name)
		return nil, nil
	}
	if findings, err := u.awaitNode(ctx); err != nil || findings != nil {
		return findings, err
	}
	findings, err := u.Local.Verify(ctx, u.Client, identity.KeptAddresses)
	if err != nil {
		return nil, err
	}
	unready, err := u.awaitComponents(ctx)
	if err != nil {
		return nil, err
	}
	settings, err := u.verifySettings(ctx)
	return slices.Concat(findings, unready, settings), err
}

func unverified(subject, message, fix string) bootstrap.Findings {
	return bootstrap.Findings{checks.UpgradeUnverified.Finding(subject, message, fix)}
}

// awaitNode goes by the version first. A status that names the new one comes from the new kubelet, so its Ready is not stale.
func (u *NodeUpgrade) awaitNode(ctx context.Context) (bootstrap.Findings, error) {
	ctx, cancel := context.WithTimeout(ctx, wait.DefaultLimit) // also under a longer --timeout
	defer cancel()
	var object *corev1.Node // as last seen
	return kube.AwaitFindings(ctx, func(ctx context.Context) (bootstrap.Findings, error) {
		latest, err := u.Client.CoreV1().Nodes().Get(ctx, u.Name, metav1.GetOptions{})
		if err == nil {
			object = latest
		}
		switch {
		case object == nil:
			return nil, fmt.Errorf("read Node %s: %w", u.Name, err)
		case !kubeletAt(object, u.Target):
			return unverified(u.Name, fmt.Sprintf("reports the kubelet %s, and not %s", object.Status.NodeInfo.KubeletVersion, u.journal.To),
				"check that "+kubelet.Unit+" starts the program that was installed, and read `journalctl -u kubelet`"), nil
		case u.journal.WasReady && !kube.Ready(object):
			return unverified(u.Name, "was Ready before the upgrade, and now is not: "+kube.ReadyCondition(object).Message,
				"read `journalctl -u kubelet`"), nil
		}
		return nil, nil
	})
}

// awaitComponents waits for the node's control plane pods. A new kubelet may restart
// them all, and the next control plane's upgrade would then cost etcd its quorum.
func (u *NodeUpgrade) awaitComponents(ctx context.Context) (bootstrap.Findings, error) {
	var unready []string
	for _, manifest := range u.files.Manifests {
		unready = append(unready, manifest.Pod.Name+"-"+u.Name)
	}
	ctx, cancel := context.WithTimeout(ctx, wait.DefaultLimit)
	defer cancel()
	return kube.AwaitFindings(ctx, func(ctx context.Context) (bootstrap.Findings, error) {
		unready = slices.DeleteFunc(unready, func(name string) bool {
			pod, err := u.Client.CoreV1().Pods(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
			return err == nil && kube.PodReady(pod)
		})
		if len(unready) == 0 {
			return nil, nil
		}
		return unverified(u.Name, "has a control plane that is not Ready: "+strings.Join(unready, ", "),
			"upgrade no other control plane yet, and read those pods' logs in /var/log/pods"), nil
	})
}

func (u *NodeUpgrade) verifySettings(ctx context.Context) (findings bootstrap.Findings, err error) {
	const fix = "`kubeadm-vsphere kubelet explain` shows where each setting comes from"
	config, err := kubelet.Load(u.Host)
	if err != nil {
		return nil, err
	}
	if config.DropInDir == "" {
		findings = unverified("--config-dir", "is not in effect, so the kubelet does not read "+host.PoolDropIn, kubelet.ConfigDirFix)
	}
	for _, name := range u.journal.Kept.Names() {
		if was, now := u.journal.Kept[name], config.Get(name); !was.Same(now) {
			findings = append(findings, checks.UpgradeUnverified.Finding(name,
				fmt.Sprintf("was %s before the upgrade, and is now %s", kubelet.Shown(name, was), kubelet.Shown(name, now)), fix))
		}
	}

	// Older kubelets merge drop-ins in their own way.
	if config, err = u.Kubelet.Load(ctx); err != nil {
		return nil, err
	}
	running := u.Kubelet.Observe(ctx, config)
	if running.Fields == nil {
		u.Progress.Printf("the settings were checked in the files, and not in the running kubelet: %v", running.Unread)
		return findings, nil
	}
	// A field that no file sets has the new release's default, whatever that is.
	for _, name := range config.Unlike(running.Fields) {
		if source := config.Settings[name].Source; source != "" && source != kubelet.DefaultSource {
			findings = append(findings, checks.UpgradeUnverified.Finding(name,
				fmt.Sprintf("is %s in %s, but the running kubelet has %s",
					kubelet.Shown(name, config.Get(name)), source, kubelet.Shown(name, running.Fields[name])), fix))
		}
	}
	return findings, nil
}

// ControlPlanesBehind lists the control planes that have yet to be upgraded.
func (u *NodeUpgrade) ControlPlanesBehind(ctx context.Context) (names []string, err error) {
	objects, err := u.Client.Read(ctx, kube.Nodes)
	if err != nil {
		return nil, err
	}
	for i := range objects.Nodes {
		object := &objects.Nodes[i]
		thisDryRun := u.Host.Gate.DryRun && object.Name == u.Name
		if kube.IsControlPlane(object) && !kubeletAt(object, u.Target) && !thisDryRun {
			names = append(names, object.Name)
		}
	}
	return names, objects.Unread(kube.Nodes)
}
