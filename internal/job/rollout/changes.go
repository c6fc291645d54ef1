package rollout

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/reconfig"
)

// addChanges compares cluster.yaml with what the cluster has recorded.
func (r Rollout) addChanges(ctx context.Context, plan *Plan) error {
	_, recorded, err := readKubeadmSettings(ctx, r.Client)
	if err != nil {
		return err
	}
	plan.Findings = append(plan.Findings, r.fixedFields(recorded)...)

	advised := map[string]bool{}
	for _, pool := range r.pools() {
		revision := r.revisions[pool]
		// Before a pool's first rollout, only its nodes know the pool's own settings.
		earlier := Revision{Cluster: recorded}
		if name := plan.finished[pool]; name != "" {
			stored, found, err := r.Client.GetConfigMap(ctx, kube.Namespace, name)
			if found {
				earlier, err = readRevision(stored)
			}
			if err != nil {
				return err
			}
		}
		change := PoolChange{Name: pool, Revision: revision.Name(), Changes: differences(earlier.settings(), revision.settings())}
		plan.Pools = append(plan.Pools, change)
		for _, difference := range change.Changes {
			field := kubelet.MapOf(difference.Name)
			if reason := difference.DrainReason(); reason != "" && !r.Drain && !advised[field] {
				advised[field] = true
				plan.Findings = append(plan.Findings, checks.KubeletDrainAdvised.Finding(field, "this change "+reason, "pass --drain"))
			}
		}
	}
	return nil
}

// fixedFields reports settings that the agent does not take, so that none is passed over in silence.
func (t *Target) fixedFields(recorded kubelet.Fields) (findings bootstrap.Findings) {
	const fix = "change it on each node with `kubeadm-vsphere kubelet apply`"
	have, want := kubelet.Resolve(recorded), kubelet.Resolve(t.fixed)
	names := namesIn(t.fixed, recorded.Below("featureGates"))
	for _, name := range names {
		dropped := recorded[name].Unset() && kubelet.KubeadmDrops(t.fixed[name])
		if !dropped && !have[name].Same(want[name]) {
			findings = append(findings, checks.KubeletFieldNotRolledOut.Finding(name,
				fmt.Sprintf("is %s in cluster.yaml and %s in the cluster, and the agent does not take this field",
					kubelet.Shown(name, want[name]), kubelet.Shown(name, have[name])),
				fix+", and in ConfigMap kube-system/kubelet-config"))
		}
	}
	for _, name := range recorded.Names() {
		value := recorded[name]
		if !allowed(name) && !slices.Contains(names, name) && !kubelet.IsKubeadmDefault(name, value) && !kubelet.KubeadmDerives(name, value) {
			findings = append(findings, checks.KubeletFieldNotRolledOut.As(bootstrap.SeverityWarning).Finding(name,
				fmt.Sprintf("is not in cluster.yaml, but stays %s in the cluster: the agent does not take this field", kubelet.Shown(name, value)),
				"add it to cluster.yaml; or "+fix+", and in ConfigMap kube-system/kubelet-config"))
		}
	}
	for _, pool := range t.pools() {
		if fixed := t.fixedByPool[pool]; len(fixed) > 0 {
			findings = append(findings, checks.KubeletFieldNotRolledOut.As(bootstrap.SeverityWarning).Finding("pool "+pool,
				"sets "+term.List(fixed.Names())+", which the agent does not take: nodes keep what they joined with", "if a value is new, "+fix))
		}
	}
	return findings
}

func differences(from, to kubelet.Fields) []reconfig.SettingChange {
	found := []reconfig.SettingChange{}
	for _, name := range namesIn(from, to) {
		if allowed(name) && !from[name].Same(to[name]) {
			found = append(found, reconfig.SettingChange{Name: name, From: from[name], To: to[name]})
		}
	}
	return found
}

// namesIn lists, in order, the fields that either has.
func namesIn(a, b kubelet.Fields) []string { return sets.List(sets.KeySet(a).Union(sets.KeySet(b))) }
