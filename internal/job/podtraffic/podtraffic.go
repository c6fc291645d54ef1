// Package podtraffic proves that TCP gets from nodes to pods on other nodes. The pods are CoreDNS's, so it needs no image.
package podtraffic

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/probe"
)

// Prober probes from a node, and returns one result for each target, in their order. It must be safe for concurrent use.
type Prober func(ctx context.Context, node string, targets []netip.AddrPort, patience time.Duration) ([]probe.Result, error)

// Check is one proof.
type Check struct {
	Client  *kube.Client
	Cluster *bootstrap.Cluster
	// Nodes names those from which to probe.
	Nodes    []string
	Probe    Prober
	Progress *term.Progress
	// Limits are the defaults where they are zero.
	Limits Limits
}

// Limits bounds each wait.
type Limits struct {
	// Ready is for the Nodes and the first pod, Grace for what is likely to follow, and Connect for all connections together.
	Ready, Grace, Connect time.Duration
}

const (
	subject = "pod network"
	// sideBySide is how many nodes probe at once.
	sideBySide = 64
	// leastPatience is what a node gets whose turn comes after Limits.Connect has passed.
	leastPatience = 3 * time.Second
)

// attempt is one node's connection to one address of a pod.
type attempt struct {
	from string
	to   target
	probe.Result
}

// Run changes nothing. It returns no finding only if every node has reached a pod on another.
func (c Check) Run(ctx context.Context) (bootstrap.Findings, error) {
	c.Limits = Limits{
		Ready:   cmp.Or(c.Limits.Ready, 4*time.Minute),
		Grace:   cmp.Or(c.Limits.Grace, 20*time.Second),
		Connect: cmp.Or(c.Limits.Connect, time.Minute),
	}
	if len(c.Nodes) == 0 {
		return bootstrap.Findings{notChecked(bootstrap.SeverityWarning, "there is no node to probe from", "")}, nil
	}
	state, findings, err := c.awaitTargets(ctx)
	if err != nil || len(findings) > 0 {
		return findings, err
	}
	assigned, findings := c.assign(state)
	attempts, unprobed := c.probePods(ctx, assigned)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	findings = append(findings, unprobed...)
	failed := lists.Filter(attempts, func(a attempt) bool { return a.TCP != probe.Connected })
	if len(failed) > 0 {
		causes, err := c.diagnose(ctx, failed, len(attempts))
		return append(causes, findings...), err
	}
	if len(attempts) > 0 {
		c.Progress.Printf("TCP gets from %s to CoreDNS on %s", term.Count(len(sourcesOf(attempts)), "node"), term.List(hostsOf(attempts)))
	}
	return findings, nil
}

// assign gives each node the pods of up to two other nodes, so that a fault of one pod's node can be told from its own.
func (c Check) assign(state *clusterState) (assigned map[string][]target, _ bootstrap.Findings) {
	const mostHosts = 2
	assigned = map[string][]target{}
	hosts := lists.SortedSet(lists.Map(state.targets, func(t target) string { return t.node }))
	var unready, alone []string
	for _, name := range c.Nodes {
		others := lists.Filter(hosts, func(host string) bool { return host != name })
		others = others[:min(len(others), mostHosts)]
		switch {
		case !state.isReady(name):
			unready = append(unready, name)
		case len(others) == 0:
			alone = append(alone, name)
		default:
			assigned[name] = lists.Filter(state.targets, func(t target) bool { return slices.Contains(others, t.node) })
		}
	}
	var findings bootstrap.Findings
	if len(unready) > 0 {
		findings = append(findings, notChecked(bootstrap.SeverityWarning,
			"TCP to pods was not tried from Nodes that are not Ready: "+term.List(unready), "see why with `kubeadm-vsphere doctor`"))
	}
	switch {
	case len(alone) == 0:
	case len(state.nodes) == 1:
		findings = append(findings, notChecked(bootstrap.SeverityInfo, "the cluster has one Node, so no traffic crosses between nodes", ""))
	default:
		findings = append(findings, notChecked(bootstrap.SeverityInfo,
			fmt.Sprintf("every ready CoreDNS pod is on %s, so TCP from there to pods on other nodes was not tried", alone[0]),
			"if CoreDNS has several, move one with `kubectl -n kube-system delete pod "+state.targets[0].pod+
				"`, which also lets DNS outlast that node"))
	}
	return assigned, findings
}

// probePods returns the attempts in the order of the nodes' names, and a finding for the nodes that could not make theirs.
func (c Check) probePods(ctx context.Context, assigned map[string][]target) (attempts []attempt, _ bootstrap.Findings) {
	addresses := map[string][]netip.AddrPort{}
	for name, targets := range assigned {
		addresses[name] = lists.Map(targets, func(t target) netip.AddrPort { return t.address })
	}
	var unprobed []answer
	for _, answer := range c.probeFrom(ctx, addresses, c.Limits.Connect) {
		if answer.err != nil {
			unprobed = append(unprobed, answer)
		}
		for i, result := range answer.results {
			attempts = append(attempts, attempt{from: answer.node, to: assigned[answer.node][i], Result: result})
		}
	}
	if len(unprobed) == 0 {
		return attempts, nil
	}
	names, first := lists.Map(unprobed, func(a answer) string { return a.node }), unprobed[0]
	return attempts, bootstrap.Findings{notChecked(bootstrap.SeverityWarning,
		fmt.Sprintf("the probe could not be run on %s; on %s: %v", term.List(names), first.node, first.err), diag.Fix(first.err))}
}

// answer has either a result for each target of a node, or an error.
type answer struct {
	node    string
	results []probe.Result
	err     error
}

// probeFrom shares patience among the nodes, so that a thousand that fail do not each wait in turn.
func (c Check) probeFrom(ctx context.Context, targets map[string][]netip.AddrPort, patience time.Duration) []answer {
	deadline := time.Now().Add(patience)
	names := slices.Sorted(maps.Keys(targets))
	answers := make([]answer, len(names))
	var probes errgroup.Group
	probes.SetLimit(sideBySide)
	for i, name := range names {
		probes.Go(func() error {
			results, err := c.Probe(ctx, name, targets[name], max(time.Until(deadline).Round(time.Second), leastPatience))
			if err == nil && len(results) != len(targets[name]) {
				err = fmt.Errorf("it reports on %d of %d targets", len(results), len(targets[name]))
			}
			if err != nil {
				results = nil
			}
			answers[i] = answer{name, results, err}
			return nil
		})
	}
	_ = probes.Wait() // each error is in its answer
	return answers
}

func notChecked(severity bootstrap.Severity, message, fix string) bootstrap.Finding {
	return checks.NotChecked.As(severity).Finding(subject, message, fix)
}

func sourcesOf(attempts []attempt) []string {
	return lists.SortedSet(lists.Map(attempts, func(a attempt) string { return a.from }))
}

func hostsOf(attempts []attempt) []string {
	return lists.SortedSet(lists.Map(attempts, func(a attempt) string { return a.to.node }))
}
