package run

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/plancheck"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/bundle"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

const defaultConfig = "cluster.yaml"

// Config returns cluster.yaml. A bundle is verified first, and its copy comes without
// the files that it names, whose content is already in the rendered ones.
func (c *Context) Config() (_ *bootstrap.Cluster, err error) {
	o := c.options
	switch {
	case c.config != nil:
	case o.Bundle != "" && (o.Config != "" || o.Topology != "" || o.Cluster != nil || o.Discovered != nil):
		err = diag.Inputf("--bundle holds its own cluster.yaml and topology; leave out --config and --topology")
	case o.Cluster != nil && o.Config != "", o.Discovered != nil && o.Topology != "":
		err = diag.Inputf("the cluster or its topology is given both as a value and as a path; give one of the two")
	case o.Bundle != "":
		if c.bundle, err = bundle.Open(o.Bundle); err == nil {
			c.config, err = bootstrap.Parse(filepath.Join(o.Bundle, defaultConfig), c.bundle.Files[defaultConfig])
		}
	case o.Cluster != nil:
		c.config = o.Cluster
	default:
		c.config, err = bootstrap.Load(cmp.Or(o.Config, defaultConfig))
	}
	return c.config, err
}

// LoadedConfig returns the cluster.yaml that the run or one of its guards has read, or nil.
func (c *Context) LoadedConfig() *bootstrap.Cluster { return c.config }

func (c *Context) configNamed() bool {
	return c.options.Config != "" || c.options.Bundle != "" || c.options.Cluster != nil
}

// OptionalConfig is Config for commands that work without one: it returns nil if none was named and none is there.
func (c *Context) OptionalConfig() (*bootstrap.Cluster, error) {
	if _, err := os.Stat(defaultConfig); !c.configNamed() && errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return c.Config()
}

// PlanNamed reports whether the run was given cluster.yaml, a topology or a bundle.
func (c *Context) PlanNamed() bool { return c.configNamed() || !c.ReadsVCenter() }

// ReadsVCenter reports whether the topology comes from vCenter itself.
func (c *Context) ReadsVCenter() bool {
	return c.options.Bundle == "" && c.options.Topology == "" && c.options.Discovered == nil
}

// Topology returns the saved topology if there is one, and otherwise reads vCenter.
func (c *Context) Topology(ctx context.Context) (*bootstrap.Topology, error) {
	cluster, err := c.Config()
	switch o := c.options; {
	case err != nil || c.topology != nil:
	case o.Bundle != "":
		c.topology, err = bootstrap.LoadTopology(filepath.Join(o.Bundle, "topology.yaml"), cluster)
	case o.Topology != "":
		c.topology, err = bootstrap.LoadTopology(o.Topology, cluster)
	case o.Discovered != nil:
		if err = o.Discovered.Matches(cluster); err == nil {
			c.topology = o.Discovered
		}
	default:
		c.topology, err = c.Discover(ctx, cluster, vcenter.Query{})
	}
	return c.topology, err
}

// Plan decides who each node is, and judges nothing.
func (c *Context) Plan(ctx context.Context) (_ *bootstrap.Plan, err error) {
	if c.plan == nil {
		_, _, err = c.CheckPlan(ctx)
	}
	return c.plan, err
}

// PlanThrough is Plan for a caller that has the sessions of [Context.LogIn] already.
func (c *Context) PlanThrough(ctx context.Context, sessions vcenter.Sessions) (_ *bootstrap.Plan, err error) {
	if c.topology == nil && c.ReadsVCenter() {
		if c.topology, err = c.discover(ctx, sessions, c.config, vcenter.Query{}); err != nil {
			return nil, err
		}
	}
	return c.Plan(ctx)
}

// CheckPlan makes the plan, and returns it with the findings of every check that needs no running cluster.
func (c *Context) CheckPlan(ctx context.Context) (*bootstrap.Plan, bootstrap.Findings, error) {
	if _, err := c.Topology(ctx); err != nil {
		return nil, nil, err
	}
	if c.options.Bundle == "" {
		c.bundle = nil // one that was built is an earlier plan's
	}
	findings, err := c.makePlan(ctx)
	if err != nil {
		return nil, nil, err
	}
	return c.plan, append(findings, plancheck.Run(c.plan, time.Now())...), nil
}

// CheckedPlan is Plan for a run that acts on it, which an error among its findings stops. The plan comes with
// that refusal too. A bundle's is not judged again: render has, with whatever checks its user chose to ignore.
func (c *Context) CheckedPlan(ctx context.Context) (*bootstrap.Plan, error) {
	if c.checked || c.options.Bundle != "" {
		return c.Plan(ctx)
	}
	_, findings, err := c.CheckPlan(ctx)
	if err != nil {
		return nil, err
	}
	if c.host != nil {
		// What is worth knowing about other VMs is for check to say, not for each of a thousand nodes.
		findings = slices.DeleteFunc(findings, func(f bootstrap.Finding) bool { return f.Severity == bootstrap.SeverityInfo })
	}
	return c.plan, c.AcceptPlan(findings)
}

// AcceptPlan notes the findings of [Context.CheckPlan], as the caller has weighed them. Without an error the plan counts as checked.
func (c *Context) AcceptPlan(findings bootstrap.Findings) error {
	err := c.Note(findings...)
	c.checked = err == nil
	return err
}

// NamedBundle returns the bundle that [Context.Config] has opened, or nil if the run was given none.
func (c *Context) NamedBundle() *bundle.Bundle {
	if c.options.Bundle == "" {
		return nil
	}
	return c.bundle
}

// Bundle returns the bundle that was named, or else builds the checked plan's.
func (c *Context) Bundle(ctx context.Context) (*bundle.Bundle, error) {
	plan, err := c.CheckedPlan(ctx)
	if err != nil || c.bundle != nil {
		return c.bundle, err
	}
	if c.bundle, err = wait.Result(ctx, bundle.Build, plan); err != nil {
		return nil, err
	}
	return c.bundle, c.CheckBuilt(plan, c.bundle)
}

// CheckBuilt notes the findings that only a plan's built files show.
func (c *Context) CheckBuilt(plan *bootstrap.Plan, built *bundle.Bundle) error {
	return c.Note(slices.Concat(built.Findings, plancheck.BuiltClasses(plan, built.Objects))...)
}

// OptionalBundle is Bundle for commands that also work on releases too old to have one. For those it returns nil.
func (c *Context) OptionalBundle(ctx context.Context) (*bundle.Bundle, error) {
	plan, err := c.CheckedPlan(ctx)
	if err != nil || plan.Cluster.Minor() >= release.Oldest && plan.Cluster.Minor() < release.OldestRendered {
		return nil, err
	}
	return c.Bundle(ctx)
}
