// Package node is the VM that a command runs on, in its part as a node: which
// planned node it is, its files and credentials, and whether its Node is as planned.
package node

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// Local is this VM in its part as a node.
type Local struct {
	Host    *host.Host
	Cluster *bootstrap.Cluster
	bootstrap.Node
	// Files is the node's folder of the bundle, by slash-separated path.
	Files    map[string][]byte
	Progress *term.Progress
}

// ErrUnlisted says that the plan has no node with this VM's UUID. It comes with a [*bootstrap.Refusal].
var ErrUnlisted = errors.New("this VM is not in the plan")

// Identify finds the VM that it runs on among the planned nodes: by its SMBIOS UUID, and never by its host
// name. name, if set, must agree with SMBIOS, and stands alone only where SMBIOS tells nothing.
func Identify(h *host.Host, plan *bootstrap.Plan, name string) (bootstrap.Node, error) {
	smbios, err := h.SMBIOS()
	if errors.Is(err, fs.ErrPermission) {
		return bootstrap.Node{}, notRoot()
	}
	named, isPlanned := plan.Node(name)
	switch {
	case err == nil:
	case isPlanned:
		return named, nil
	case name != "":
		return bootstrap.Node{}, diag.Problems{{
			Field:   "--node",
			Message: fmt.Sprintf("the plan has no node %q", name),
			Fix:     input.Suggest(name, names(plan.Nodes)),
		}}
	default:
		return bootstrap.Node{}, refuse(checks.VMUnknown.Finding(h.Hostname(),
			err.Error()+", so nothing says which VM this is", "run this on a vSphere VM, or name the node with --node"))
	}

	self, found := withUUID(plan.Nodes, smbios)
	uuid := smbios.Candidates()[0]
	switch {
	case found && (name == "" || name == self.Name):
		return self, nil
	case found:
		return bootstrap.Node{}, refuse(checks.NodeMismatch.Finding(name,
			fmt.Sprintf("--node says %s, but by its UUID %s this VM is %s", name, uuid, self.Name),
			"leave out --node, or run this on the VM that you meant"))
	case isPlanned:
		return bootstrap.Node{}, refuse(checks.NodeMismatch.Finding(name,
			fmt.Sprintf("is planned for the VM %s, but this VM's UUID is %s", named.ProviderID, uuid),
			"run this on that VM; if this VM has replaced it, render the bundle again and run `kubeadm-vsphere apply`"))
	}
	if left, found := withUUID(plan.LeftOut, smbios); found {
		return bootstrap.Node{}, refuse(checks.VMUnknown.Finding(left.VM.Name,
			"is this VM, but the plan leaves it out because it had no usable name or address",
			"run `kubeadm-vsphere check`, mend what it reports for this VM, and render again"))
	}
	return bootstrap.Node{}, unlistedError{refuse(checks.VMUnknown.Finding(h.Hostname(),
		fmt.Sprintf("this VM (UUID %s) is not among the %s of cluster %s", uuid, term.Count(len(plan.Nodes), "node"), plan.Cluster.Name),
		"put the VM in the cluster's folder under a name that a pool matches; "+
			"then render the bundle again or, to join by token alone, run `kubeadm-vsphere apply`"))}
}

type unlistedError struct{ error }

func (u unlistedError) Unwrap() []error { return []error{u.error, ErrUnlisted} }

func withUUID(nodes []bootstrap.Node, smbios host.SMBIOS) (bootstrap.Node, bool) {
	for _, uuid := range smbios.Candidates() {
		if i := slices.IndexFunc(nodes, func(n bootstrap.Node) bool { return n.ProviderID == bootstrap.ProviderID(uuid) }); i >= 0 {
			return nodes[i], true
		}
	}
	return bootstrap.Node{}, false
}

func names(nodes []bootstrap.Node) (all []string) {
	for _, node := range nodes {
		all = append(all, node.Name)
	}
	return all
}

// NeedRoot refuses a run that would change a live node without the right to.
func NeedRoot(h *host.Host) error {
	if h.Live() && !h.Gate.DryRun && !h.Machine.Privileged() {
		return notRoot()
	}
	return nil
}

func notRoot() error {
	return refuse(checks.NotRoot.Finding("user", "only root can read which VM this is and change the node", "run the command as root"))
}

func refuse(finding bootstrap.Finding) error { return bootstrap.Findings{finding}.Err() }
