package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// patience is how long each thing may take to come back.
const patience = 5 * time.Minute

// Verify waits until the Node has the target's version, its provider ID and its address, and is as Ready as it was. It then reads the settings back.
func (t *Turn) Verify(ctx context.Context) (bootstrap.Findings, error) {
	name := t.Local.Name
	if t.host.Gate.DryRun {
		t.host.Gate.Announce("check the version, readiness, provider ID, address and settings of Node " + name)
		return nil, nil
	}
	object, err := t.awaitNode(ctx)
	switch {
	case err != nil:
		return nil, err
	case !runs(object, t.target):
		return bootstrap.Findings{checks.UpgradeUnverified.Finding(name, fmt.Sprintf("reports the kubelet %s, and not %s", object.Status.NodeInfo.KubeletVersion, t.journal.To),
			"check that "+kubelet.Unit+" starts the program that was installed, and read `journalctl -u kubelet`")}, nil
	case t.journal.WasReady && !kube.Ready(object):
		return bootstrap.Findings{checks.UpgradeUnverified.Finding(name, "was Ready before the upgrade, and now is not: "+kube.ReadyCondition(object).Message, "read `journalctl -u kubelet`")}, nil
	}
	findings, err := t.Local.Verify(ctx, t.Client, identity.KeptAddresses)
	if err != nil {
		return nil, err
	}
	if unready := t.awaitComponents(ctx); errors.Is(ctx.Err(), context.Canceled) {
		return nil, context.Cause(ctx)
	} else if len(unready) > 0 {
		findings = append(findings, checks.UpgradeUnverified.Finding(name, "has a control plane that is not Ready: "+strings.Join(unready, ", "),
			"upgrade no other control plane yet, and read those pods' logs in /var/log/pods"))
	}
	settings, err := t.verifySettings(ctx)
	return append(findings, settings...), err
}

// awaitNode returns the Node as it was last seen. A status that names the new version comes from the new kubelet, so its Ready is not stale.
func (t *Turn) awaitNode(ctx context.Context) (object *corev1.Node, err error) {
	_ = wait.PollUntilContextTimeout(ctx, time.Second, patience, true, func(ctx context.Context) (bool, error) {
		latest, failed := t.Client.CoreV1().Nodes().Get(ctx, t.Local.Name, metav1.GetOptions{})
		if err = failed; err != nil {
			return false, nil // the API server may be restarting
		}
		object = latest
		return runs(object, t.target) && (kube.Ready(object) || !t.journal.WasReady), nil
	})
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return nil, context.Cause(ctx)
	case object == nil:
		return nil, fmt.Errorf("read Node %s: %w", t.Local.Name, err)
	}
	return object, nil
}

// awaitComponents returns the node's control plane pods that have not become Ready. A new kubelet
// may restart them all, and the next control plane's turn would then cost etcd its quorum.
func (t *Turn) awaitComponents(ctx context.Context) (unready []string) {
	for _, manifest := range t.files.Manifests {
		unready = append(unready, manifest.Pod.Name+"-"+t.Local.Name)
	}
	_ = wait.PollUntilContextTimeout(ctx, time.Second, patience, true, func(ctx context.Context) (bool, error) {
		unready = slices.DeleteFunc(unready, func(name string) bool {
			pod, err := t.Client.CoreV1().Pods(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
			return err == nil && kube.PodReady(pod)
		})
		return len(unready) == 0, nil
	})
	return unready
}

func (t *Turn) verifySettings(ctx context.Context) (findings bootstrap.Findings, err error) {
	const fix = "`kubeadm-vsphere kubelet explain` shows where each setting comes from"
	config, err := kubelet.Load(t.host)
	if err != nil {
		return nil, err
	}
	if config.DropInDir == "" {
		findings = append(findings, checks.UpgradeUnverified.Finding("--config-dir", "is not in effect, so the kubelet does not read "+host.PoolDropIn, kubelet.ConfigDirFix))
	}
	for _, name := range t.journal.Kept.Names() {
		if was, now := t.journal.Kept[name], config.Get(name); !was.Same(now) {
			findings = append(findings, checks.UpgradeUnverified.Finding(name,
				fmt.Sprintf("was %s before the upgrade, and is now %s", kubelet.Shown(name, was), kubelet.Shown(name, now)), fix))
		}
	}

	// Older kubelets merge drop-ins in their own way.
	if config, err = t.service().Load(ctx); err != nil {
		return nil, err
	}
	running := t.service().Observe(ctx, config)
	if running.Fields == nil {
		t.Local.Progress.Printf("the settings were checked in the files, and not in the running kubelet: %v", running.Unread)
		return findings, nil
	}
	// A field that no file sets has the new release's default, whatever that is.
	for _, name := range config.Unlike(running.Fields) {
		if source := config.Settings[name].Source; source != "" && source != kubelet.DefaultSource {
			findings = append(findings, checks.UpgradeUnverified.Finding(name,
				fmt.Sprintf("is %s in %s, but the running kubelet has %s", kubelet.Shown(name, config.Get(name)), source, kubelet.Shown(name, running.Fields[name])), fix))
		}
	}
	return findings, nil
}

// ControlPlanesBehind lists the control planes that have yet to finish their turn.
func (t *Turn) ControlPlanesBehind(ctx context.Context) (names []string, err error) {
	objects, err := t.Client.Read(ctx, kube.Nodes)
	if err != nil {
		return nil, err
	}
	for i := range objects.Nodes {
		object := &objects.Nodes[i]
		rehearsed := t.host.Gate.DryRun && object.Name == t.Local.Name
		if kube.IsControlPlane(object) && !runs(object, t.target) && !rehearsed {
			names = append(names, object.Name)
		}
	}
	return names, objects.Unread(kube.Nodes)
}
