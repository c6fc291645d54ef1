package encrypt

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/encryption"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/staticpod"
)

// ControlPlane takes the steps on this node. Its caller holds the node's lock and the cluster's.
//
// Each step can be undone or repeated alone. That is why AddKey and UseKey are two even
// with one control plane: undoing both at once would take away a key that has written.
type ControlPlane struct {
	staticpod.Trial
	Client *kube.Client
	// Keys is what the API server has, and changes with each step.
	Keys encryption.Keys
	// Changed says that a step has changed something, or in a dry run that it would.
	Changed bool

	manifest *controlplane.Manifest
	// stored reads etcd. Tests replace it.
	stored func(context.Context) ([]storedSecret, error)
}

// Open reads this node's manifest and keys, or refuses.
func Open(trial staticpod.Trial, client *kube.Client) (c *ControlPlane, err error) {
	c = &ControlPlane{Trial: trial, Client: client}
	c.stored = c.readEtcd
	if c.manifest, err = encryption.ReadAPIServer(c.Host); errors.Is(err, fs.ErrNotExist) {
		return nil, bootstrap.Findings{checks.NodeMismatch.Finding(c.Node, "has no API server", "run this on a control plane")}.Err()
	} else if err != nil {
		return nil, err
	}
	if c.Keys, err = encryption.KeysOf(c.Host, c.manifest); err != nil {
		return nil, bootstrap.Findings{unknownKeys(c.Node, err.Error())}.Err()
	}
	return c, nil
}

// AddKey has the API server read with another control plane's keys too. Given none, it makes a key, unless there are two already.
func (c *ControlPlane) AddKey(ctx context.Context, from encryption.Keys) error {
	unused, err := c.unusedKeys()
	if err != nil {
		return err
	}
	switch {
	case len(from) > 0 || len(c.Keys) > 1:
	case len(unused) > 0: // the flag was lost, and Secrets may need them
		from = unused
	default:
		from = encryption.Keys{encryption.Generate(c.Keys[0].Name)}
	}
	next := encryption.Keys(lists.Union(slices.Clone(c.Keys), from...))
	if !isOneChange(next.Names()) {
		return c.unsafe("would have the keys "+describe(next.Names())+", which are more than an old one and a newer one",
			"finish the change that has begun with `kubeadm-vsphere up`, or give --from the present file of another control plane")
	}
	if !slices.Equal(next, c.Keys) {
		if err := c.checkOthers(ctx, hasOnly(next.Names())); err != nil {
			return err
		}
	}
	overwritten := slices.DeleteFunc(unused, func(key encryption.Key) bool { return slices.Contains(next, key) })
	if err := overwritten.Retire(c.Host); err != nil {
		return err
	}
	return c.restartWith(ctx, next)
}

// unusedKeys returns those of a key file that the API server is not started with.
func (c *ControlPlane) unusedKeys() (encryption.Keys, error) {
	if encryption.HasFlag(c.manifest.Args()) {
		return nil, nil
	}
	keys, err := encryption.Read(c.Host)
	if errors.Is(err, encryption.ErrForeign) {
		return nil, c.unsafe(err.Error()+", and would be overwritten", "move it away")
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return keys, err
}

// UseKey has the API server write with the newer key, once every other one can read with it.
func (c *ControlPlane) UseKey(ctx context.Context) error {
	newest := c.Keys.Newest()
	if newest.Name == encryption.Identity {
		return c.unsafe("has no key", "run `kubeadm-vsphere encryption add-key` first")
	}
	if c.Keys[0] != newest {
		if err := c.checkOthers(ctx, readsWith(newest.Name)); err != nil {
			return err
		}
	}
	if err := c.recordFlag(ctx); err != nil || len(c.Keys) == 1 {
		return err
	}
	return c.restartWith(ctx, lists.Union(encryption.Keys{newest}, c.Keys...))
}

// RetireKey takes the older key from the API server, once etcd shows that no Secret needs it. It keeps a copy for old snapshots.
func (c *ControlPlane) RetireKey(ctx context.Context) error {
	if err := c.checkAllWriteWithNewest(ctx); err != nil {
		return err
	}
	if announced := encryption.Announced(c.manifest); len(c.Keys) == 1 && (announced == nil || slices.Equal(announced, c.Keys.Names())) {
		return nil
	}
	if err := c.recordFlag(ctx); err != nil {
		return err
	}
	stale, err := c.staleSecrets(ctx)
	if err != nil {
		return err
	}
	if len(stale) > 0 {
		return c.unsafe("could not read "+describeSecrets(stale)+" with "+string(c.Keys[0].Name)+" alone",
			"run `kubeadm-vsphere encryption rewrite` first; for a key that "+wellknown.EncryptionConfig+" lacks, put the right file back")
	}
	if err := c.Keys[1:].Retire(c.Host); err != nil {
		return err
	}
	return c.restartWith(ctx, c.Keys[:1])
}

// checkAllWriteWithNewest refuses while some API server could still store a Secret with the older key.
func (c *ControlPlane) checkAllWriteWithNewest(ctx context.Context) error {
	newest := c.Keys.Newest().Name
	switch {
	case newest == encryption.Identity:
		return c.unsafe("has no key", "run `kubeadm-vsphere encryption add-key` first")
	case len(c.Keys) == 1:
		return nil
	case c.Keys[0].Name != newest || !slices.Equal(encryption.Announced(c.manifest), c.Keys.Names()):
		return c.unsafe("is not known to write with "+string(newest), "run `kubeadm-vsphere encryption use-key` first")
	}
	return c.checkOthers(ctx, writesWith(newest))
}

// restartWith has the API server run with those keys, and its pod say so, unless it does.
func (c *ControlPlane) restartWith(ctx context.Context, next encryption.Keys) error {
	if slices.Equal(next, c.Keys) && slices.Equal(encryption.Announced(c.manifest), next.Names()) {
		return c.awaitMirror(ctx)
	}
	text, err := c.manifest.Edit(c.manifest.Args().With(wellknown.EncryptionFlag, wellknown.EncryptionConfig), "")
	if err != nil {
		return err
	}
	flagged := kubelet.File{Path: host.APIServerManifest, Content: text}
	pod, err := staticpod.Annotate(flagged, encryption.Annotation, lists.Join(next.Names(), ","))
	if err != nil {
		return err
	}
	dependents, err := c.dependents()
	if err != nil {
		return err
	}
	c.Changed = true
	if err := encryption.RevokeHandover(ctx, c.Client, c.Host.Gate); err != nil {
		return err
	}
	// An API server is ready only once it has listed every Secret, so the trial proves that it can read them.
	keyFile := kubelet.File{Path: wellknown.EncryptionConfig, Content: next.Marshal()}
	err = c.Run(ctx, staticpod.Change{Files: []kubelet.File{keyFile}, Pods: append([]kubelet.File{pod}, dependents...)})
	if undone, failed := errors.AsType[*staticpod.UndoneError](err); failed && undone.Restore == nil {
		// The next holder of the lock must not go by the pod that was undone.
		return errors.Join(err, c.awaitMirror(ctx))
	} else if err != nil {
		return err
	}
	c.Keys = next
	if c.manifest, err = controlplane.ParseManifest(controlplane.APIServer, pod.Content); err != nil {
		return err
	}
	return c.awaitMirror(ctx)
}

// dependents returns the manifests of the components that exit when their API server restarts. As new
// pods they start at once; otherwise the kubelet doubles their delay at each step, up to five minutes.
func (c *ControlPlane) dependents() (manifests []kubelet.File, _ error) {
	for _, component := range []controlplane.Component{controlplane.ControllerManager, controlplane.Scheduler} {
		manifest, err := kubelet.ReadFile(c.Host, component.Path())
		if err != nil {
			return nil, err
		}
		if !manifest.Absent {
			manifests = append(manifests, manifest)
		}
	}
	return manifests, nil
}

// recordFlag gives kubeadm-config the flag, so that a join or an upgrade makes an API server that can read.
func (c *ControlPlane) recordFlag(ctx context.Context) error {
	objects, err := c.Client.Read(ctx, kube.ConfigMaps)
	if err != nil {
		return err
	}
	config, err := controlplane.ReadConfig(objects)
	if err != nil {
		return err
	}
	args := config.Args(controlplane.APIServer)
	if encryption.HasFlag(args) {
		return nil
	}
	if err := c.checkOthers(ctx, hasKeyFile); err != nil {
		return err
	}
	next := config.Copy()
	if err := next.SetArgs(controlplane.APIServer, args.With(wellknown.EncryptionFlag, wellknown.EncryptionConfig)); err != nil {
		return err
	}
	edits, err := config.EditTo(next)
	if err != nil {
		return err
	}
	c.Changed = true
	return edits[0].Write(ctx, c.Client, c.Host.Gate)
}

func (c *ControlPlane) unsafe(message, fix string) error {
	return bootstrap.Findings{checks.EncryptionUnsafe.Finding(c.Node, message, fix)}.Err()
}
