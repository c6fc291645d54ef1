package reconfigure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/threeway"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/applied"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// restartOrder puts what a component needs before it.
var restartOrder = []controlplane.Component{
	controlplane.Etcd, controlplane.APIServer, controlplane.ControllerManager, controlplane.Scheduler,
}

// comparePods holds each static pod against what kubeadm makes of cluster.yaml.
func (c *comparison) comparePods(ctx context.Context) error {
	var stock manifests
	var stockErr error
	var generating sync.WaitGroup
	generating.Go(func() { stock, stockErr = c.generate(ctx, applied.ControlPlane{}) })
	wanted, err := c.generate(ctx, c.wanted)
	generating.Wait()
	if err := cmp.Or(stockErr, err); err != nil {
		return err
	}
	if stock[controlplane.APIServer] == nil || wanted[controlplane.APIServer] == nil {
		return errors.New("kubeadm's dry run has written no manifest for the API server, so there is nothing to compare with")
	}
	before := wanted
	if earlier := c.record.ControlPlane; !earlier.Equal(c.wanted) {
		// This kubeadm may refuse what an earlier one took.
		if before, err = c.generate(ctx, earlier); err != nil && ctx.Err() == nil {
			before = stock
			c.Findings = append(c.Findings, checks.NotChecked.As(bootstrap.SeverityWarning).Finding(c.Name,
				"kubeadm refuses the settings that were last applied, so none of them is removed from this node's pods: "+err.Error(),
				"afterwards `kubeadm-vsphere plan` shows each as drift, and says how to remove it"))
		} else if err != nil {
			return err
		}
	}
	for _, component := range restartOrder {
		if live := controlplane.Find(c.manifests, component); live != nil && wanted[component] != nil {
			if err := c.comparePod(live, stock[component], before[component], wanted[component]); err != nil {
				return err
			}
		}
	}
	return nil
}

// generate takes all that cannot change from the cluster, and the rest from a record.
func (c *comparison) generate(ctx context.Context, record applied.ControlPlane) (manifests, error) {
	settings, err := record.Config()
	if err != nil {
		return nil, err
	}
	config, err := c.config.With(settings)
	if err != nil {
		return nil, err
	}
	return c.kubeadm.manifests(ctx, config, record.Patches)
}

func (c *comparison) comparePod(live *controlplane.Manifest, stockText, beforeText, wantedText []byte) (err error) {
	component := live.Component
	if stockText, err = c.withoutNamedFlags(component, stockText); err != nil {
		return err
	}
	sides, err := sidesOf(stockText, beforeText, wantedText, live.Text())
	if err != nil {
		return err
	}
	keepVersion(sides, string(component))
	if component == controlplane.Etcd && (c.upgrading || c.hasForeignEtcdRepository()) {
		keepImage(sides, string(component)) // a new mirror may hold only the next release's
	}
	merged, err := c.mergePod(string(component), component.Path(), sides, func(d threeway.Difference) string {
		if list, _ := listAndKey(d.Path); threeway.IsCommandLine(list) && len(namedValues(d.Path, d.From)) > 0 {
			return controlplane.KeepArg(component, namedValues(d.Path, d.From)[0])
		}
		return giveThatValue
	})
	if err != nil {
		return err
	}
	next, err := controlplane.ParseManifest(component, merged)
	if err != nil {
		return err
	}
	c.Findings = append(c.Findings, c.checkOwnKeys(live, next)...)
	wanted, err := controlplane.ParseManifest(component, wantedText)
	if err == nil {
		c.Findings = append(c.Findings, c.editsOf(next, wanted)...)
	}
	return err
}

// hasForeignEtcdRepository reports whether kubeadm-config names a repository for etcd that cluster.yaml never has.
func (c *comparison) hasForeignEtcdRepository() bool {
	field := append(controlplane.Etcd.Field(), "imageRepository")
	before, err := c.record.ControlPlane.Config()
	return err == nil && c.config.Text(field...) != "" && before.Text(field...) == "" && c.wantedConfig.Text(field...) == ""
}

const giveThatValue = "to keep it, give it that value in cluster.yaml"

// withoutNamedFlags makes a flag ours also where cluster.yaml gives it kubeadm's own value.
func (c *comparison) withoutNamedFlags(component controlplane.Component, text []byte) ([]byte, error) {
	stock, err := controlplane.ParseManifest(component, text)
	if err != nil {
		return nil, err
	}
	args := stock.Args()
	for _, arg := range c.wantedConfig.Args(component) {
		if args.Value(arg.Name) == arg.Value {
			args = args.Without(arg.Name)
		}
	}
	return stock.Edit(args, "")
}

func sidesOf(stock, before, wanted, live []byte) (sides threeway.Sides, err error) {
	for side, text := range map[**kyaml.Node][]byte{&sides.Stock: stock, &sides.Before: before, &sides.Wanted: wanted, &sides.Live: live} {
		if *side, err = treeOf(text); err != nil {
			return sides, err
		}
	}
	return sides, nil
}

// mergePod adds a static pod to the trial if it is to change, and returns it as it is to be.
func (c *comparison) mergePod(subject, path string, sides threeway.Sides, keep func(threeway.Difference) string) ([]byte, error) {
	merged := sides.Merge()
	text, err := toyaml.Edited(merged)
	changes := threeway.Diff(sides.Live, merged)
	if err != nil || len(changes) == 0 {
		return text, err
	}
	c.Changes.Add(subject, lists.Map(changes, describe)...)
	c.trial.Pods = append(c.trial.Pods, kubelet.File{Path: path, Content: text})
	for _, d := range lists.Filter(changes, sides.Overwrites) {
		if d.Path[len(d.Path)-1] != wellknown.FilesAnnotation {
			c.Findings = append(c.Findings, overwritten(d, path, keep(d)))
		}
	}
	return text, nil
}

// editsOf reports what a pod has beyond cluster.yaml. What kubeadm-config has too is reported for the whole cluster.
func (c *comparison) editsOf(pod, wanted *controlplane.Manifest) (findings bootstrap.Findings) {
	component := pod.Component
	for _, arg := range foreignFlags(pod, slices.Concat(wanted.Args(), c.config.Args(component))) {
		findings = append(findings, foreignFlag(component, arg, component.Path()))
	}
	known := wanted.Pod.Spec.DeepCopy()
	inConfig := slices.Concat(c.config.Names(component, "extraVolumes"), c.config.Names(component, "extraEnvs"))
	stock := controlplane.StockPod(string(component), &pod.Pod.Spec, inConfig)
	known.Volumes = append(known.Volumes, stock.Volumes...)
	known.Containers[0].VolumeMounts = append(known.Containers[0].VolumeMounts, stock.Containers[0].VolumeMounts...)
	known.Containers[0].Env = append(known.Containers[0].Env, stock.Containers[0].Env...)
	if edits, names := controlplane.LostInPod(string(component), &pod.Pod.Spec, known); len(names) > 0 {
		findings = append(findings, checks.Drift.Finding(string(component),
			fmt.Sprintf("has its own %s in %s, and not by cluster.yaml; %s", strings.Join(names, ", "), component.Path(), untilUpgrade),
			controlplane.KeepInStaticPod(string(component), edits)))
	}
	return findings
}

const untilUpgrade = "`up` leaves that, until an upgrade writes the file anew"

// foreignFlags lists a pod's flags that are neither known nor kubeadm's own.
func foreignFlags(pod *controlplane.Manifest, known controlplane.Args) controlplane.Args {
	return lists.Filter(pod.Args(), func(arg controlplane.Arg) bool {
		return !slices.Contains(known, arg) && arg != controlplane.Encryption && !controlplane.IsStockFlag(pod.Component, arg)
	})
}

func foreignFlag(component controlplane.Component, arg controlplane.Arg, place string) bootstrap.Finding {
	return checks.Drift.Finding("--"+arg.Name,
		fmt.Sprintf("is %s in %s, and not by cluster.yaml; %s", controlplane.Shown(arg.Name, arg.Value), place, untilUpgrade),
		toRemove+controlplane.KeepArg(component, arg))
}
