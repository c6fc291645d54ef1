package reconfigure

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/applied"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

// CompareRunning is CompareCluster for a command that asks no node. It also goes by the mirror pods,
// by the certificate that the endpoint serves and, for patches and kube-vip, by the cluster's record.
func CompareRunning(ctx context.Context, objects *kube.Snapshot, wanted applied.ControlPlane) (*ClusterPlan, error) {
	p, err := CompareCluster(objects, wanted, applied.ControlPlane{})
	if err != nil {
		return nil, err
	}
	config, err := wanted.Config()
	if err != nil {
		return nil, err
	}
	before, err := p.record.Config.Config()
	if err != nil {
		return nil, err
	}
	p.lacksEncryption = slices.Contains(config.Args(controlplane.APIServer), controlplane.Encryption) &&
		!p.config.Args(controlplane.APIServer).Has(wellknown.EncryptionFlag)
	for i := range objects.Pods {
		if mirror := controlplane.Mirror(&objects.Pods[i]); mirror != nil && len(mirror.Args()) > 0 {
			p.compareMirror(mirror, before, config)
		}
	}
	p.comparePatches()
	if behind := lists.Filter(p.record.Behind, func(name string) bool { return objects.Node(name) != nil }); len(behind) > 0 {
		p.Changes.Add(string(controlplane.APIServer), "take on "+term.List(behind)+" the change that another control plane has taken")
	}
	client := objects.Client()
	if client == nil || len(config.SANs()) == 0 {
		return p, nil
	}
	chain, err := client.ServedCertificates(ctx, client.Config.Host)
	if err != nil {
		p.Findings = append(p.Findings, checks.NotChecked.Finding(CertSANs, "the API server's certificate cannot be read: "+err.Error(), ""))
		return p, context.Cause(ctx)
	}
	for _, name := range config.SANs() {
		if !slices.Contains(controlplane.SANsOf(chain[0]), name) {
			p.Changes.Add(CertSANs, "add "+name)
		}
	}
	return p, nil
}

func (p *ClusterPlan) compareMirror(mirror *controlplane.Manifest, before, wanted *controlplane.Config) {
	component, args := mirror.Component, mirror.Args()
	subject, place := string(component), component.Path()+" on "+mirror.Pod.Spec.NodeName
	// What a patch makes of a flag shows only on the node.
	patched := strings.Join(slices.Concat(patchTexts(p.wanted.Patches, subject), patchTexts(p.record.Config.Patches, subject)), "")
	unpatched := func(arg controlplane.Arg) bool { return !strings.Contains(patched, "--"+arg.Name) }

	for _, arg := range lists.Filter(wanted.Args(component), unpatched) {
		shown := controlplane.Shown(arg.Name, arg.Value)
		switch {
		case slices.Contains(args, arg):
		case arg == controlplane.Encryption && !args.Has(arg.Name):
			p.lacksEncryption = true
		case args.Has(arg.Name):
			p.Changes.Add(subject, changed("--"+arg.Name, controlplane.Shown(arg.Name, args.Value(arg.Name)), shown))
		default:
			p.Changes.Add(subject, "add "+assigned("--"+arg.Name, shown))
		}
	}
	for _, arg := range lists.Filter(foreignFlags(mirror, slices.Concat(p.config.Args(component), before.Args(component))), unpatched) {
		if !wanted.Args(component).Has(arg.Name) && !slices.Contains(p.record.Behind, mirror.Pod.Spec.NodeName) {
			p.Findings = append(p.Findings, foreignFlag(component, arg, place))
		}
	}
	for _, name := range wanted.Names(component, "extraEnvs") {
		if !slices.ContainsFunc(mirror.Container().Env, func(variable corev1.EnvVar) bool { return variable.Name == name }) {
			p.Changes.Add(subject, "add the variable "+name)
		}
	}
	for _, name := range wanted.Names(component, "extraVolumes") {
		if !slices.ContainsFunc(mirror.Pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == name }) {
			p.Changes.Add(subject, "add the volume "+name)
		}
	}
	if filesDigest(p.wanted.Patches, component) != mirror.Pod.Annotations[wellknown.FilesAnnotation] {
		p.Changes.Add(subject, newFiles)
	}
	image, _ := splitImage(mirror.Container().Image)
	repository := cmp.Or(p.next.Text(append(component.Field(), "imageRepository")...), wanted.Text("imageRepository"))
	if repository != "" && path.Dir(image) != repository && !strings.Contains(patched, image) {
		p.Changes.Add(subject, "take its image from "+repository)
	}
}

// comparePatches can tell only where the cluster has a record.
func (p *ClusterPlan) comparePatches() {
	if !p.recorded {
		return
	}
	const line = "take its changed patches"
	ownPatches := func(files map[string]string, component controlplane.Component) []string {
		isOwn := func(text string) bool { return !strings.Contains(text, wellknown.FilesAnnotation) }
		return lists.Filter(patchTexts(files, string(component)), isOwn)
	}
	for _, component := range restartOrder {
		if !slices.Equal(ownPatches(p.record.Config.Patches, component), ownPatches(p.wanted.Patches, component)) {
			p.Changes.Add(string(component), line)
		}
	}
	if p.coreDNS != nil && p.coreDNSPatchesDiffer() {
		p.Changes.Add(CoreDNS, line)
	}
	if earlier := p.record.Config.KubeVIP; p.wanted.KubeVIP != "" && p.wanted.KubeVIP != earlier {
		p.Changes.Add(KubeVIP, "take its manifest as it is now")
	}
}

// withEncryption returns the changes, and among them the one that lacksEncryption stands for.
func (p *ClusterPlan) withEncryption() (changes Changes) {
	changes.Join(p.Changes)
	if p.lacksEncryption {
		changes.Add(string(controlplane.APIServer), "encrypt Secrets, with --"+wellknown.EncryptionFlag)
	}
	return changes
}

// Pending has a finding for each subject that is to change.
func (p *ClusterPlan) Pending() bootstrap.Findings {
	return lists.Map(p.withEncryption(), func(change Change) bootstrap.Finding {
		return checks.ChangePending.Finding(change.Subject, "is not yet as cluster.yaml says. It is to: "+strings.Join(change.Lines, "; "),
			"read `kubeadm-vsphere plan`, and run `kubeadm-vsphere up`")
	})
}

// Warnings returns the findings for a command that makes none of the changes, and so has no reason to refuse.
func (p *ClusterPlan) Warnings() bootstrap.Findings {
	return append(p.Pending(), lists.Map(p.Findings, func(f bootstrap.Finding) bootstrap.Finding {
		if f.Severity == bootstrap.SeverityError {
			return checks.Drift.Finding(f.Subject, f.Message, f.Fix)
		}
		return f
	})...)
}
