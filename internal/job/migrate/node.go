package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/backup"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/nodefiles"
)

// NodeMigration is the part of a migration that changes one node's files. Below 1.31 the node has no folder of the bundle.
type NodeMigration struct {
	*node.Local

	present nodefiles.Files
	// next is what the kubelet starts with once its own files are edited and the bundle's folder is written.
	next          *kubelet.Config
	edits, folder []kubelet.File
	// pods holds the new manifest of each component that has in-tree flags.
	pods map[controlplane.Component][]byte
	// stale says that the running kubelet is not yet the one of next, whatever the files say.
	stale bool
	saved *backup.Backup
}

// ReadNode works out every edit, and makes none.
func ReadNode(ctx context.Context, local *node.Local) (_ *NodeMigration, err error) {
	n := &NodeMigration{Local: local}
	if n.present, err = nodefiles.Read(local.Host); err != nil {
		return nil, err
	}
	if n.present.Kubelet == nil {
		return nil, node.ErrNotJoined
	}
	if err := errors.Join(n.planKubelet(), n.planStaticPods()); err != nil {
		return nil, err
	}
	running := kubelet.Service{Host: n.Host}.Observe(ctx, n.present.Kubelet).Flags
	n.stale = !slices.EqualFunc(running, n.next.CommandLine.Flags, func(a, b kubelet.Flag) bool {
		// Only the running systemd knows the meaning of a specifier such as %H.
		return a.Name == b.Name && (a.Value == b.Value || strings.Contains(b.Value, "%"))
	})
	return n, nil
}

func (n *NodeMigration) planKubelet() error {
	line, err := nodefiles.Pin(n.present.Kubelet.CommandLine, n.Node, n.Files != nil)
	if err != nil {
		return err
	}
	if line, err = line.Without(flagConfig); err != nil {
		return err
	}
	for _, gate := range controlplane.InTreeGates {
		if line, err = nodefiles.WithoutGate(line, gate); err != nil {
			return err
		}
	}
	n.edits = line.Edits()
	for _, layer := range append([]kubelet.Layer{n.present.Kubelet.File}, n.present.Kubelet.DropIns...) {
		if layer.Fields == nil {
			continue
		}
		if edited, err := withoutInTreeGates(layer.Content); err != nil {
			return fmt.Errorf("%s: %w", layer.Path, err)
		} else if !slices.Equal(edited, layer.Content) {
			n.edits = append(n.edits, kubelet.File{Path: layer.Path, Content: edited})
		}
	}
	n.folder = n.bundleEdits()
	n.next, err = line.Config(slices.Concat(n.edits, n.folder)...)
	return err
}

func (n *NodeMigration) bundleEdits() (edits []kubelet.File) {
	for _, name := range slices.Sorted(maps.Keys(n.Files)) {
		file := kubelet.File{Path: path.Join(host.NodeDir, name), Content: n.Files[name]}
		if present, err := n.Host.ReadFile(file.Path); err != nil || !slices.Equal(present, file.Content) {
			edits = append(edits, file)
		}
	}
	return edits
}

// EditsFiles reports whether any file is still to be written.
func (n *NodeMigration) EditsFiles() bool { return len(n.edits)+len(n.folder)+len(n.pods) > 0 }

// Changes reports whether anything is left to do on the node.
func (n *NodeMigration) Changes() bool { return n.stale || n.EditsFiles() }

func (n *NodeMigration) restartsKubelet() bool { return n.stale || len(n.edits)+len(n.folder) > 0 }

// Restarts names what a migration of this node would restart.
func (n *NodeMigration) Restarts() string {
	var names []string
	if n.restartsKubelet() {
		names = append(names, "the kubelet")
	}
	for _, component := range components {
		if n.pods[component] != nil {
			names = append(names, string(component))
		}
	}
	return term.List(names)
}

// CheckName refuses a kubelet that would come back as another Node. The in-tree provider ignores --hostname-override.
func (n *NodeMigration) CheckName() bootstrap.Findings {
	if name := n.present.Name; name != "" && name != n.Name {
		return bootstrap.Findings{checks.NodeMismatch.Finding(n.Name,
			fmt.Sprintf("is this VM's name in the plan, but its kubelet would register as %s", name),
			fmt.Sprintf("if the Node is %s, keep that under nodes in cluster.yaml; otherwise correct the kubelet's --hostname-override", name))}
	}
	return nil
}

// Check finds what speaks against switching this node now. object is its Node.
func (n *NodeMigration) Check(object *corev1.Node) bootstrap.Findings {
	findings := identity.Mismatches(object, n.Node)
	if len(findings) == 0 && !HandedOver(object) {
		findings = append(findings, checks.MigrateUnsafe.Finding(n.Name,
			"has not been initialised by the external cloud provider, so nothing shows that the provider finds its VM",
			"run `kubeadm-vsphere migrate` first"))
	}
	flag := n.present.Flag(flagProvider)
	findings = append(findings, foreignProvider(flag.Value, flag.Source)...)
	for _, finding := range n.next.Findings() {
		if finding.Severity == bootstrap.SeverityError {
			findings = append(findings, finding)
		}
	}
	if moved := n.movedSettings(); len(moved) > 0 {
		findings = append(findings, checks.Drift.As(bootstrap.SeverityError).Finding(n.Name,
			fmt.Sprintf("would also get other kubelet settings from its pool %s, without a drain: %s", n.Pool.Name, term.List(moved)),
			"make the pool's kubelet settings agree with the node, and change them after the migration; "+
				"or pass --ignore-checks "+checks.Drift.ID))
	}
	return slices.Concat(findings, n.CheckAddresses())
}

// movedSettings lists the kubelet's fields that would change and have nothing to do with the provider.
func (n *NodeMigration) movedSettings() []string {
	before := n.present.Kubelet
	all := before.Settings.Fields()
	maps.Copy(all, n.next.Settings.Fields())
	return slices.DeleteFunc(all.Names(), func(name string) bool {
		return name == "providerID" || isInTreeGate(name) || before.Get(name).Same(n.next.Get(name))
	})
}

// BackUp saves every file that a migration may change, and returns the folder.
func (n *NodeMigration) BackUp(ctx context.Context) (string, error) {
	installed, err := n.Host.KubeletVersion(ctx)
	if err != nil {
		return "", err
	}
	saved, err := backup.Take(ctx, n.Host, backup.Request{
		Reason: backup.BeforeMigrate, Kubernetes: "v" + installed.String(), Time: time.Now(),
		Paths: append(n.present.BackupPaths(), host.NodeDir),
	})
	if err != nil {
		return "", err
	}
	n.saved = saved
	return saved.Dir, nil
}

// SwitchKubelet writes the kubelet's files and restarts it, which leaves its pods running. If it does not stay up, the backup is put back.
func (n *NodeMigration) SwitchKubelet(ctx context.Context, service kubelet.Service) error {
	if !n.restartsKubelet() {
		return nil
	}
	// The flags name the folder of drop-ins, so that comes first.
	if n.Files != nil {
		if _, err := node.UpdateFiles(n.Host, n.Files); err != nil {
			return err
		}
	}
	for _, file := range n.edits {
		if err := file.Write(n.Host); err != nil {
			return err
		}
	}
	err := service.Restart(ctx)
	if _, failed := errors.AsType[*kubelet.StartError](err); !failed || n.saved == nil {
		return err
	}
	_, undoErr := n.saved.Restore(n.Host)
	if undoErr == nil {
		undoErr = service.Restart(context.WithoutCancel(ctx))
	}
	if undoErr != nil {
		return fmt.Errorf("%w; and going back to the files in %s failed too: %w", err, n.saved.Dir, undoErr)
	}
	return fmt.Errorf("%w; it runs with its earlier files again", err)
}
