package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// ErrWrongNode comes with a finding that cannot be ignored: the upgrade cannot run on this node.
var ErrWrongNode = errors.New("this node is not as planned")

// Preflight reads the node and the cluster, and returns what stands in the way or would be lost. It changes nothing.
func (u *NodeUpgrade) Preflight(ctx context.Context) (findings bootstrap.Findings, err error) {
	if u.Target, err = version.ParseGeneric(u.Cluster.KubernetesVersion); err != nil {
		return nil, err
	}
	if u.files, err = ReadFiles(u.Host); err != nil {
		return nil, err
	}
	u.files.Name = u.Name
	if u.files.journal != nil {
		u.journal, u.begun = *u.files.journal, true
	}
	if findings := u.checkRole(); findings != nil {
		return findings, ErrWrongNode
	}
	if u.objects, _, err = u.Client.ReadVisible(ctx, u.Name, Kinds()...); err != nil {
		return nil, err
	}
	if err := u.objects.Unread(kube.Nodes); err != nil {
		return nil, err
	}
	if _, err := u.objects.DropLookalikes(ctx); err != nil {
		return nil, err
	}
	u.object = u.objects.Node(u.Name)
	if u.object == nil {
		return u.mismatch("is this VM's name in the plan, but the cluster has no such Node",
			"if the Node has another name, keep it with `nodes:` in cluster.yaml; "+
				"if --kubeconfig is given, check that it is this cluster's"), ErrWrongNode
	}
	if err := u.openJournal(); err != nil {
		return nil, err
	}

	report, err := NewReport(Facts{
		Target: u.Target, Files: []*Files{u.files}, Objects: u.objects,
		First: u.First && u.Needed(), Later: !u.First && u.Needed() && u.IsControlPlane(),
		Cluster: u.Cluster, Templates: u.Templates, Plan: u.Plan,
	})
	if err != nil {
		return nil, err
	}
	if !u.Needed() {
		// No step will run, so nothing stands in the way; but neither is anything in cluster.yaml carried over.
		return slices.DeleteFunc(report.Findings, func(f bootstrap.Finding) bool { return f.Check != checks.Drift.ID }), nil
	}
	u.repairs = report.Repairs
	if !u.First && !clusterAt(u.objects, u.Target) {
		u.repairs.ConfigMaps, u.repairs.carries = nil, false // those are for the first, even if version-skew is ignored
	}
	holders, err := clusterlock.Check(ctx, u.Client, u.holder())
	return append(holders, u.checkThisNode(report.Blocking())...), err
}

// clusterAt reports whether `upgrade apply` has got as far as storing the target in kubeadm-config.
func clusterAt(objects *kube.Snapshot, target *version.Version) bool {
	config, err := controlplane.ReadConfig(objects)
	return err == nil && config.Version() != nil && config.Version().EqualTo(target)
}

func (u *NodeUpgrade) mismatch(message, fix string) bootstrap.Findings {
	return bootstrap.Findings{checks.NodeMismatch.Finding(u.Name, message, fix)}
}

func (u *NodeUpgrade) checkRole() bootstrap.Findings {
	switch {
	case u.files.Kubelet == nil:
		return u.mismatch("has no kubelet that kubeadm has set up", "run `kubeadm-vsphere init` or `join` here")
	case u.First && !u.IsControlPlane():
		return u.mismatch("is a worker, and `upgrade apply` needs a control plane",
			"run it on a control plane, and `kubeadm-vsphere upgrade node` here")
	case u.IsControlPlane() && !u.files.IsControlPlane():
		return u.mismatch("is planned as a control plane, but has no "+host.APIServerManifest,
			"correct the pools in cluster.yaml; if an upgrade was cut short, run `kubeadm-vsphere upgrade restore`")
	case !u.IsControlPlane() && u.files.IsControlPlane():
		return u.mismatch("is planned as a worker, but runs an API server", "correct the pools in cluster.yaml")
	}
	return nil
}

// checkThisNode adds what only matters to the node that is about to be upgraded.
func (u *NodeUpgrade) checkThisNode(findings bootstrap.Findings) bootstrap.Findings {
	name := u.Name
	// One cause gives one finding.
	add := func(finding bootstrap.Finding) {
		if !slices.ContainsFunc(findings, func(f bootstrap.Finding) bool {
			return f.Check == finding.Check && f.Severity == bootstrap.SeverityError
		}) {
			findings = append(findings, finding)
		}
	}
	inTree := slices.ContainsFunc(findings, func(f bootstrap.Finding) bool { return f.Check == checks.InTreeProvider.ID })
	if u.object.Spec.ProviderID == "" && !inTree {
		add(checks.ProviderIDMissing.Finding(name, "has no provider ID, so it is not yet a node of the external cloud provider", migrateFix))
	}
	missing := func(configMap string, why error) {
		add(checks.KubeadmConfigUnreadable.Finding(configMap, fmt.Sprintf("%v, and kubeadm cannot upgrade without it", why),
			"check the kubeconfig's rights; if it is gone, put it back with `kubeadm init phase upload-config` of the cluster's release"))
	}
	if _, err := u.objects.KubeletConfig(); err != nil {
		missing(wellknown.KubeletConfigMap, err)
	}
	if _, err := u.objects.KubeadmConfig(); err != nil {
		missing("kubeadm-config", err)
	} else if !u.First && !clusterAt(u.objects, u.Target) {
		add(checks.VersionSkew.Finding(name, fmt.Sprintf("cannot go to %s until %s names that release", u.journal.To, controlplane.ConfigName),
			"run `kubeadm-vsphere upgrade apply` on a control plane first"))
	}
	if behind := apiServersBehind(u.objects, u.Target); !u.IsControlPlane() && len(behind) > 0 {
		add(checks.VersionSkew.Finding(name, "would have a newer kubelet than the API server of "+strings.Join(behind, ", "),
			"run `kubeadm-vsphere upgrade node` on every control plane first"))
	}
	next, err := u.nextKubelet()
	if err != nil {
		err = diag.WithFix(err, "set --cloud-provider, --provider-id, --node-ip and --config-dir by hand; "+
			"`kubeadm-vsphere kubelet explain` shows where each comes from")
		add(checks.KubeadmFlagsUnreadable.Finding(name, "its kubelet's flags cannot be edited: "+err.Error(), diag.Fix(err)))
		return findings
	}
	for _, finding := range next.Findings() {
		if finding.Check == checks.KubeletConfigDirUnused.ID {
			add(finding)
		}
	}
	return findings
}

// nextKubelet is what the kubelet starts with once its flags are repaired and its pool's drop-in is written.
func (u *NodeUpgrade) nextKubelet() (*kubelet.Config, error) {
	line, err := u.repairs.KubeletFlags(u.files.Kubelet.CommandLine, u.Node)
	if err != nil {
		return nil, err
	}
	return line.Config(kubelet.File{Path: host.PoolDropIn, Content: u.Files[templates.DropInFile]})
}

func apiServersBehind(objects *kube.Snapshot, target *version.Version) (nodes []string) {
	for i := range objects.Pods {
		if mirror := controlplane.Mirror(&objects.Pods[i]); mirror != nil && mirror.Component == controlplane.APIServer {
			if v := mirror.Version(); v != nil && v.Minor() < target.Minor() {
				nodes = append(nodes, mirror.Pod.Spec.NodeName)
			}
		}
	}
	return nodes
}

// Needed reports whether the node has yet to reach the target, or to finish its way there.
func (u *NodeUpgrade) Needed() bool {
	return u.begun || !kubeletAt(u.object, u.Target) || !componentsAt(u.files.Manifests, u.Target)
}

func kubeletAt(node *corev1.Node, target *version.Version) bool {
	v := kubeletVersion(node)
	return v != nil && v.EqualTo(target)
}

// componentsAt counts an image whose tag names no release, such as one pinned by digest, as being at the target.
func componentsAt(manifests []*controlplane.Manifest, target *version.Version) bool {
	return !slices.ContainsFunc(manifests, func(m *controlplane.Manifest) bool {
		return m.Component != controlplane.Etcd && m.Version() != nil && !m.Version().EqualTo(target)
	})
}
