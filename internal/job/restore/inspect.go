package restore

import (
	"context"
	"io/fs"
	"net"
	"net/netip"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/backup"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// Status is what a node says of itself. It holds no secret.
type Status struct {
	Node string `json:"node"`
	// Joined says that kubeadm has finished on it.
	Joined bool `json:"joined"`
	// Server and Authorities say which cluster its files are from.
	Server      string   `json:"server,omitempty"`
	Authorities []string `json:"authorities,omitempty"`
	// Kubelet is the installed release, if any.
	Kubelet string `json:"kubelet,omitempty"`
	// Restore is the one that is under way, or nil.
	Restore *Journal `json:"restore,omitempty"`

	// The rest is a control plane's answer to the request.

	// Endpoint holds the addresses that the cluster's endpoint has there.
	Endpoint []netip.Addr `json:"endpoint,omitempty"`
	// NoRoom says why the snapshot does not fit.
	NoRoom string `json:"noRoom,omitempty"`
	// Quorum says that its etcd has one. That is asked only for a restore from a survivor.
	Quorum bool `json:"quorum,omitempty"`
	// Members lists those that its etcd knows now, if that runs.
	Members []archive.Member `json:"members,omitempty"`
	// Origin, and the modes of the Keys, are the survivor's.
	Origin *archive.Origin        `json:"origin,omitempty"`
	Keys   map[string]fs.FileMode `json:"keys,omitempty"`
	// Answering lists the peers that have taken a connection.
	Answering []string `json:"answering,omitempty"`
}

// Status leaves Joined to the caller.
func (n *Node) Status(ctx context.Context) (*Status, error) {
	h := n.Host
	authorities, _ := h.ReadFile(host.CACertificate) // a bare VM has none
	status := &Status{Node: n.Name, Server: node.Server(h), Authorities: archive.Authorities(authorities)}
	if installed, err := h.KubeletVersion(ctx); err == nil {
		status.Kubelet = "v" + installed.String()
	}
	journal, found, err := journalFile.Read(h)
	if found {
		status.Restore = &journal
	}
	if err != nil || !n.IsControlPlane() {
		return status, err
	}
	switch n.Step {
	case Probe:
		status.Answering = answering(ctx, n.Peers)
	case Inspect:
		err = n.inspect(ctx, status)
	}
	return status, err
}

func (n *Node) inspect(ctx context.Context, status *Status) error {
	status.Endpoint, status.Members = n.endpoint(ctx), n.liveMembers(ctx)
	resumes := status.Restore != nil && status.Restore.Source == n.Source && status.Restore.Stage != Begun
	if n.Survivor != "" && !resumes {
		status.Quorum = n.hasQuorum(ctx)
	}
	size, dataDir := n.SnapshotSize, SettingsOf(n.Files).DataDir()
	if n.Survivor == n.Name {
		if err := n.describeSurvivor(ctx, status, resumes); err != nil {
			return err
		}
		size = backup.DatabaseSize(n.Host, dataDir)
	}
	if size == 0 || resumes {
		return nil
	}
	// The spool holds the archive and its snapshot, or the data of before if that is on another disk.
	for _, folder := range []string{backup.SpoolDir, dataDir} {
		if err := backup.CheckRoom(n.Host, folder, 2*size, dataDir); err != nil {
			status.NoRoom = err.Error()
		}
	}
	return nil
}

// endpoint gives nothing for a name that does not resolve, which init's preflight reports.
func (n *Node) endpoint(ctx context.Context) (addresses []netip.Addr) {
	if address := n.Cluster.ControlPlane.Address(); address.IsValid() {
		return []netip.Addr{address}
	}
	texts, _ := n.Host.Machine.LookupHost(ctx, n.Cluster.ControlPlane.Host())
	for _, text := range texts {
		if address, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func (n *Node) liveMembers(ctx context.Context) []archive.Member {
	text, err := n.Host.ReadFile(host.EtcdManifest)
	if err != nil {
		return nil
	}
	etcd, err := controlplane.ParseManifest(controlplane.Etcd, text)
	if err != nil {
		return nil
	}
	members, _ := backup.Members(ctx, n.Host, etcd) // an etcd that is down is what a restore is for
	return members
}

func (n *Node) hasQuorum(ctx context.Context) bool {
	source, err := backup.OpenSource(n.Host)
	if err != nil {
		return false
	}
	etcd, err := backup.EtcdOf(source.APIServer)
	return err == nil && etcd.CheckQuorum(ctx, n.Host) == nil
}

func (n *Node) describeSurvivor(ctx context.Context, status *Status, resumes bool) (err error) {
	own := &archive.Archive{}
	if resumes {
		own.Origin = status.Restore.Origin
		own.Keys, err = backup.ReadKeys(n.Host, own.EncryptionConfig)
	} else {
		own, err = n.describeRunning(ctx)
	}
	if err != nil {
		return err
	}
	status.Origin, status.Keys = &own.Origin, map[string]fs.FileMode{}
	for name, key := range SharedKeys(own.Keys, own.Origin) {
		status.Keys[name] = key.Mode
	}
	return nil
}

// describeRunning needs etcd to run, which also means that it has replayed its log into its database.
func (n *Node) describeRunning(ctx context.Context) (own *archive.Archive, _ error) {
	source, err := backup.OpenSource(n.Host)
	if err == nil {
		own, err = source.Describe(ctx)
	}
	if err != nil {
		return nil, refusal(n.Name, "has no etcd that says which members it had: "+err.Error(),
			"see that its kubelet and its etcd run, which they do without a quorum; or restore from an archive")
	}
	own.Cluster, own.Endpoint, own.Taken = n.Cluster.Name, n.Cluster.ControlPlane.Endpoint, time.Now().UTC().Truncate(time.Second)
	return own, nil
}

func answering(ctx context.Context, addresses []string) (open []string) {
	dialer := net.Dialer{Timeout: 3 * time.Second}
	for _, address := range addresses {
		if conn, err := dialer.DialContext(ctx, "tcp", address); err == nil {
			_ = conn.Close()
			open = append(open, address)
		}
	}
	return open
}
