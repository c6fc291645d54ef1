// Package survey takes the steps with which most commands begin: load
// cluster.yaml, learn the topology, make the plan, and check it.
package survey

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/plancheck"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/credentials"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/term"
)

const defaultConfig = "cluster.yaml"

// Source says where the cluster and its topology come from.
type Source struct {
	// Config is the path of cluster.yaml. Empty means that name in the working folder.
	Config string
	// Topology is a saved topology that replaces vCenter.
	Topology string
	// Bundle is a bundle whose cluster.yaml and topology.yaml replace both.
	Bundle       string
	IgnoreChecks []string
	Accounts     *credentials.Resolver
	Progress     *term.Progress
}

// Cluster loads cluster.yaml. A bundle's copy comes without the files that it
// names, whose content is already in the bundle's rendered files.
func (s *Source) Cluster() (*bootstrap.Cluster, error) {
	if s.Bundle == "" {
		return bootstrap.Load(cmp.Or(s.Config, defaultConfig))
	}
	if s.Config != "" || s.Topology != "" {
		return nil, input.Errorf("--bundle holds its own cluster.yaml and topology; leave out --config and --topology")
	}
	path := filepath.Join(s.Bundle, defaultConfig)
	data, err := input.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return bootstrap.Parse(path, data)
}

// OptionalCluster is Cluster for commands that work without one: it returns nil if none was named and none is there.
func (s *Source) OptionalCluster() (*bootstrap.Cluster, error) {
	if _, err := os.Stat(defaultConfig); s.Config == "" && s.Bundle == "" && errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return s.Cluster()
}

// Discover returns the saved topology if there is one, and otherwise reads vCenter.
func (s *Source) Discover(ctx context.Context, cluster *bootstrap.Cluster) (*bootstrap.Topology, error) {
	switch {
	case s.Bundle != "":
		return bootstrap.LoadTopology(filepath.Join(s.Bundle, "topology.yaml"), cluster)
	case s.Topology != "":
		return bootstrap.LoadTopology(s.Topology, cluster)
	}
	return s.readVCenters(ctx, cluster)
}

// Check makes the plan and runs every check that needs no running cluster.
func (s *Source) Check(cluster *bootstrap.Cluster, topology *bootstrap.Topology) (*bootstrap.Plan, bootstrap.Findings) {
	plan, findings := bootstrap.NewPlan(cluster, topology)
	findings = append(findings, plancheck.Run(plan, time.Now())...)
	return plan, findings.Ignore(s.IgnoreChecks)
}

// Plan takes all the steps. Findings of severity error are no error here; see Findings.Err.
func (s *Source) Plan(ctx context.Context) (*bootstrap.Plan, bootstrap.Findings, error) {
	cluster, err := s.Cluster()
	if err != nil {
		return nil, nil, err
	}
	topology, err := s.Discover(ctx, cluster)
	if err != nil {
		return nil, nil, err
	}
	plan, findings := s.Check(cluster, topology)
	return plan, findings, nil
}
