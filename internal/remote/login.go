package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

func refuse(finding bootstrap.Finding) error { return bootstrap.Findings{finding}.Err() }

// unreachable makes a finding of an error that is none yet, unless ctx has ended.
func unreachable(ctx context.Context, node bootstrap.Node, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if _, refused := errors.AsType[*bootstrap.Refusal](err); refused {
		return err
	}
	return refuse(checks.HostUnreachable.Finding(node.Name, err.Error(), cmp.Or(diag.Fix(err), fixNetwork)))
}

const fixNetwork = "see that the VM and its sshd run, and that this machine has a route to it or a ProxyJump in its SSH configuration"

func (f *Fleet) logins(r *route) slots {
	if r.throughJumpHost() {
		return f.jumpLogins
	}
	return f.directLogins
}

// logIn connects to a node under a known host key, and proves that it is root on the planned VM.
func (f *Fleet) logIn(ctx context.Context, node bootstrap.Node) (*connection, error) {
	r, key, err := f.prepare(ctx, node)
	if err != nil {
		return nil, err
	}
	conn, err := f.connect(ctx, r)
	if errors.Is(err, errLogin) && key.isUnknown(&conn.said) && !key.isChanged(r, &conn.said) {
		if err := f.vouch(ctx, node, r, key); err != nil {
			return nil, err
		}
		key.knownIn = key.newIn
		conn, err = f.connect(ctx, r)
	}
	switch {
	case errors.Is(err, errLogin) && key.isChanged(r, &conn.said):
		return nil, key.changed(node, r, &conn.said)
	case errors.Is(err, errLogin):
		return nil, loginFailure(node, r, &conn.said)
	case err != nil:
		return nil, fmt.Errorf("SSH to %s fails: %w", r, err)
	}
	if err := prove(node, r, conn.facts); err != nil {
		conn.close()
		return nil, err
	}
	return conn, nil
}

// prepare reads only this machine's files.
func (f *Fleet) prepare(ctx context.Context, node bootstrap.Node) (*route, hostKey, error) {
	made := node.VM != nil && f.cluster.Made(node.VM)
	if made && f.cluster.Unfinished(node.VM) {
		return nil, hostKey{}, unfinished(node)
	}
	if node.Name == "" || len(node.IPs) == 0 {
		return nil, hostKey{}, diag.WithFix(errors.New("has no known name and address"), "run `kubeadm-vsphere check`, which says why")
	}
	done, err := f.directLogins.take(ctx)
	if err != nil {
		return nil, hostKey{}, err
	}
	defer done()
	r, err := f.route(ctx, node.Name, node.IPs[0])
	if err != nil {
		return nil, hostKey{}, err
	}
	if made {
		key, err := f.pinHostKey(r, node)
		return r, key, err
	}
	key, err := findHostKey(ctx, r, node.Name)
	return r, key, err
}

func (f *Fleet) connect(ctx context.Context, r *route) (*connection, error) {
	socket, err := f.newPath()
	if err != nil {
		return nil, err
	}
	done, err := f.logins(r).take(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	return connect(ctx, r, socket)
}

func loginFailure(node bootstrap.Node, r *route, said *tail) error {
	failure := func(words, fix string) error { return diag.WithFix(fmt.Errorf("SSH to %s fails: %s", r, words), fix) }
	denied := said.find("Permission denied (")
	switch {
	case r.throughJumpHost() && said.find("Host key verification failed") != "":
		return failure("the jump host's key is unknown or has changed", "log in to the jump host once with plain `ssh`, which shows its key")
	case denied != "":
		return failure(denied, "set ssh.user and ssh.identityFile in cluster.yaml, or add the key to your SSH agent; "+
			"no password or passphrase is asked for")
	case said.find("sudo") != "":
		return diag.WithFix(fmt.Errorf("SSH to %s gives no root: %s", r, said),
			fmt.Sprintf("install sudo there, and allow `%s ALL=(root) NOPASSWD: ALL` without requiretty; or log in as root", r.settings["user"]))
	case node.VM != nil && node.VM.Power != bootstrap.PoweredOn && node.VM.Power != "":
		return failure(said.String()+". vCenter reports that its VM is not running", "power it on")
	}
	return failure(cmp.Or(said.String(), "the login ends without running a command"), fixNetwork)
}

// prove refuses a login that is not root's on the planned VM.
func prove(node bootstrap.Node, r *route, found facts) error {
	uuids := found.smbios.Candidates()
	planned, _ := bootstrap.ParseProviderID(node.ProviderID)
	const fix = "see whether two VMs have that address, or whether your SSH configuration leads elsewhere; " +
		"if the VM was replaced, read vCenter again in place of a saved topology"
	switch {
	case !found.isRoot:
		return diag.WithFix(fmt.Errorf("SSH to %s gives no root", r), "log in as root, or as a user whom sudo makes root")
	case len(uuids) == 0:
		return refuse(checks.HostWrongVM.Finding(node.Name,
			fmt.Sprintf("is the VM %s, but the machine at %s has no SMBIOS UUID, so it is left alone", planned, r.settings["hostname"]), fix))
	case !slices.Contains(uuids, planned):
		return refuse(checks.HostWrongVM.Finding(node.Name,
			fmt.Sprintf("is the VM %s, but the machine at %s has the UUID %s, so it is left alone", planned, r.settings["hostname"], uuids[0]), fix))
	}
	return nil
}
