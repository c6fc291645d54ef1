// Package apply brings a running cluster's addons, Secrets, Node labels and taints and
// list of nodes up to date. Compare only reads; Difference.Make then makes what it found.
package apply

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/joinconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// Request says what to bring up to date.
type Request struct {
	// Plan needs only its Cluster where nothing but Secrets is given.
	Plan *bootstrap.Plan
	// Live, if given, is a fresh snapshot that holds [Kinds], and spares a second read of every pod.
	Live *kube.Snapshot
	// Addons is the built YAML. Nil leaves the addons alone.
	Addons []byte
	// Secrets are those of addons.Secrets. Nil leaves them alone.
	Secrets []corev1.Secret
	// Fencing holds the fencing account of each vCenter. Nil leaves their Secret alone, unless fencing is off.
	Fencing []bootstrap.Account
	// LoginsOnly refuses Secrets that would change more than the logins.
	LoginsOnly bool
	// Nodes covers the Nodes' labels and taints, and vsphere-nodes.
	Nodes bool
	// FindVMs looks up VMs by BIOS UUID in every vCenter. Without it no entry leaves vsphere-nodes.
	FindVMs func(ctx context.Context, uuids ...string) (*bootstrap.Topology, error)
	// JoinConfig, if given, is published last.
	JoinConfig *joinconfig.Config
	// RefuseInTree refuses to install the addons beside the in-tree provider, which only a migration may do.
	RefuseInTree bool
	// Adopt replaces a cloud provider or CSI driver that was installed by other means.
	Adopt        bool
	IgnoreChecks []string
	Progress     *term.Progress
}

// Action is what a change does to its object.
type Action string

// The actions.
const (
	Create Action = "create"
	Update Action = "update"
	// Adopt updates an object that was installed by other means.
	Adopt Action = "adopt"
	// Replace deletes an object and creates it again.
	Replace Action = "replace"
	Delete  Action = "delete"
	Restart Action = "restart"
)

// Change is one step. Its text holds no password.
type Change struct {
	Action  Action
	Subject string
	Diff    string
	// Node is the name of the Node, for a change to its labels and taints.
	Node string
	// Bookkeeping marks a change to this tool's own lists of nodes.
	Bookkeeping bool

	// do is not called in a dry run. It gets the gate for the shared editors, which write only through one.
	do func(context.Context, *change.Gate) error
}

func (c Change) String() string { return string(c.Action) + " " + c.Subject }

// Difference is what separates a cluster from a request.
type Difference struct {
	// Findings holds no error but those that are ignored.
	Findings bootstrap.Findings
	// NewLogins says that a Secret of the addons would be written, and NewFencingLogin that the watchers' would.
	NewLogins, NewFencingLogin bool
	// Restarted names the running addons whose pods the changes may replace.
	Restarted []string

	// namespaces come before the record, which lives in one of them.
	namespaces, changes []Change
	record              *record
	// during is what the record holds while the changes are made, and after what it holds in the end.
	during, after installed
	progress      *term.Progress
}

// comparison is one call of Compare.
type comparison struct {
	Request
	*Difference
	cluster *bootstrap.Cluster
	client  *kube.Client
	live    *kube.Snapshot
	objects *objects
}

func listedKinds() []kube.Kind {
	return []kube.Kind{kube.Nodes, kube.Pods, kube.DaemonSets, kube.Deployments, kube.Volumes, kube.VolumeAttachments}
}

// Kinds lists the objects that a comparison looks at.
func Kinds() []kube.Kind { return append(listedKinds(), kube.ConfigMaps, kube.Secrets) }

// Compare reads the cluster and changes nothing. Where a check forbids the request, the error is a [*bootstrap.Refusal].
func Compare(ctx context.Context, client *kube.Client, request Request) (_ *Difference, err error) {
	live := request.Live
	if live == nil {
		if live, err = client.ReadOverview(ctx, Kinds()...); err != nil {
			return nil, err
		}
	}
	if err := live.Unread(listedKinds()...); err != nil {
		return nil, needsAdmin(err)
	}
	c := &comparison{
		Request: request, Difference: &Difference{progress: request.Progress},
		cluster: request.Plan.Cluster, client: client, live: live, objects: newObjects(client, request.Plan.Cluster.GitOps),
	}
	for _, step := range []func(context.Context) error{
		c.checkKubeadm, c.checkVersion, c.checkInTree, c.readRecord, c.dropLookalikes, c.checkCSIIdentity,
		c.compareWorkloads, c.compareOwnership, c.compareNodes, c.compareNodeIDs, c.compareJoinConfig,
	} {
		err := step(ctx)
		if err := cmp.Or(err, c.refusal()); err != nil {
			return nil, err
		}
	}
	return c.Difference, nil
}

func (c *comparison) add(changes ...Change) { c.changes = append(c.changes, changes...) }

func (c *comparison) note(findings ...bootstrap.Finding) {
	c.Findings = append(c.Findings, findings...)
}

func (c *comparison) refusal() error { return c.Findings.Ignore(c.IgnoreChecks).Err() }

// Changes lists the steps in the order in which Make takes them.
func (d *Difference) Changes() []Change { return slices.Concat(d.namespaces, d.changes) }

// Make makes the changes. If it is cut off, a new comparison finds what is left to do.
func (d *Difference) Make(ctx context.Context, gate *change.Gate) error {
	run := func(c Change) error {
		return gate.Do(c.String(), func() error {
			d.progress.Printf("%s", c)
			return c.do(ctx, gate)
		})
	}
	for _, c := range d.namespaces {
		if err := run(c); err != nil {
			return err
		}
	}
	if len(d.changes) > 0 {
		if err := d.record.write(ctx, gate, d.during); err != nil {
			return err
		}
	}
	for _, c := range d.changes {
		if err := d.record.checkUnchanged(ctx); err != nil {
			return err
		}
		if err := run(c); err != nil {
			return err
		}
	}
	if equality.Semantic.DeepEqual(d.record.installed, d.after) {
		return nil
	}
	return d.record.write(ctx, gate, d.after)
}
