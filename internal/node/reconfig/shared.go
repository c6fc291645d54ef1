package reconfig

import (
	"cmp"
	"maps"
	"path"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// Shared is the settings that a node shares with its pool.
type Shared struct {
	// Cluster is what kubeadm would write into a new node's configuration file, and Pool is that node's drop-in.
	Cluster, Pool kubelet.Fields
	// Covers says which fields these settings speak for. One that they leave out returns to its default.
	Covers func(name string) bool
	// Header is the drop-in's opening comment.
	Header string
}

// Wanted returns the value of each field that the cluster or the pool sets.
func (s Shared) Wanted() kubelet.Fields {
	target, wanted := kubelet.Resolve(s.Cluster, s.Pool), kubelet.Fields{}
	for _, name := range s.Cluster.NamesWith(s.Pool) {
		maps.Copy(wanted, target.Below(name))
	}
	return wanted
}

// PlanShared works out the drop-in that makes this node's settings those of a node that joins its pool today.
func PlanShared(before Baseline, shared Shared, options Options) (*Plan, error) {
	folder, err := before.dropInDir()
	if err != nil {
		return nil, err
	}
	dropIn := path.Join(folder, path.Base(host.RolloutDropIn))
	target, wanted := kubelet.Resolve(shared.Cluster, shared.Pool), shared.Wanted()
	// The pool's removals are kept even where nothing has that field now: kubeadm may write it at the next upgrade.
	fields := kubelet.Fields{}
	maps.Copy(fields, shared.Pool)
	maps.DeleteFunc(fields, func(_ string, value kubelet.Value) bool { return value != kubelet.Null })
	maps.Copy(fields, wanted)
	maps.Copy(fields, before.leftovers(dropIn, shared.Covers, target, wanted))

	edits, err := before.removalsFromFile(fields)
	if err != nil {
		return nil, err
	}
	edits = append(edits, kubelet.File{Path: dropIn, Content: append([]byte(shared.Header), fields.YAML()...)})
	after, err := before.Config.CommandLine.Config(edits...)
	if err != nil {
		return nil, err
	}
	// A node's own drop-in is a deliberate exception.
	local := path.Join(folder, path.Base(host.LocalDropIn))
	maps.DeleteFunc(wanted, func(name string, _ kubelet.Value) bool { return after.Settings[name].Source == local })

	plan := newPlan(before, after, wanted.Names())
	if err := plan.validate(nil, wanted); err != nil {
		return nil, err
	}
	plan.refuseHidden(dropIn, wanted)
	plan.discardStateIf(options.Drained)
	return plan, nil
}

// leftovers returns the target's value for each field that config.yaml or the pool's drop-in still has from earlier settings.
func (s Baseline) leftovers(dropIn string, covers func(string) bool, target, wanted kubelet.Fields) kubelet.Fields {
	var weaker []kubelet.Fields
	foreign := kubelet.Fields{}
	for _, layer := range s.Config.DropIns {
		if layer.Path >= dropIn {
			break
		}
		weaker = append(weaker, layer.Fields)
		if path.Base(layer.Path) != path.Base(host.PoolDropIn) {
			maps.Copy(foreign, layer.Fields)
		}
	}
	present := kubelet.Resolve(s.Config.File.Fields, append(weaker, wanted)...)

	leftovers := kubelet.Fields{}
	for _, name := range present.NamesWith(target) {
		if covers(name) && foreign[name] == "" && !present[name].Same(target[name]) {
			leftovers[name] = cmp.Or(target[name], kubelet.Null)
		}
	}
	return leftovers
}

// removalsFromFile takes out of config.yaml what a drop-in has as null, for a kubelet on which that null would not reach it.
// kubeadm writes the same at the next upgrade.
func (s Baseline) removalsFromFile(dropIn kubelet.Fields) ([]kubelet.File, error) {
	file, patch := s.Config.File, maps.Clone(dropIn)
	maps.DeleteFunc(patch, func(name string, value kubelet.Value) bool { return value != kubelet.Null || file.Fields[name].Unset() })
	// The default thresholds come with a file that has none, and go once it has any.
	for name, value := range dropIn.Below("evictionHard") {
		if value == kubelet.Null {
			maps.Copy(patch, dropIn.Below(kubelet.MapOf(name)))
		}
	}
	if len(patch) == 0 || !s.Config.UsesLegacyMerge() {
		return nil, nil
	}
	content, err := patch.Patch(file.Content)
	return []kubelet.File{{Path: file.Path, Content: content}}, err
}
