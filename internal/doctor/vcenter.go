package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/credentials"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/survey"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vcenter"
)

const needsVCenter = "the VMs behind the Nodes"

// readVCenters judges the addons' trust and logins, and reads every vCenter that lets it.
func (e *exam) readVCenters(ctx context.Context, source *survey.Source) error {
	var sessions vcenter.Sessions
	defer func() { sessions.Close() }()
	var query vcenter.Query

	servers := e.servers()
	if len(servers) == 0 {
		e.partial = true
		e.raise(warning(checks.NotChecked), "vCenter", "pass --config with the cluster's cluster.yaml",
			"there is no cluster.yaml, and no addon's configuration names a vCenter\nnot checked: %s", needsVCenter)
	}
	for _, server := range servers {
		v := &visit{exam: e, source: source, server: server, outcomes: map[bootstrap.Account]error{}}
		err := v.enter(ctx)
		if v.session != nil {
			sessions, query.Addons = append(sessions, v.session), append(query.Addons, v.csiAccount)
		}
		switch {
		case ctx.Err() != nil, input.IsWrong(err):
			return cmp.Or(err, context.Cause(ctx))
		case err != nil:
			e.unread(server.Server, err)
		}
	}

	e.topology = &bootstrap.Topology{}
	if len(sessions) == 0 {
		return nil
	}
	defer source.Progress.Working("Reading vCenter")()
	query.UUIDs, query.Hostnames = e.sought()
	topology, err := sessions.Discover(ctx, e.effective, query)
	if err != nil && ctx.Err() == nil && (e.effective.CSI != nil || e.effective.Zones != nil) {
		// An account that may read VMs may still be denied tags and privileges.
		first := err
		e.effective.CSI, e.effective.Zones = nil, nil
		if topology, err = sessions.Discover(ctx, e.effective, query); err == nil {
			e.skip("vCenter", first, "zones, datastores and privileges")
		}
	}
	switch {
	case ctx.Err() != nil:
		return cmp.Or(err, context.Cause(ctx))
	case err != nil:
		e.unread("vCenter", err)
	default:
		e.topology = topology
	}
	return nil
}

func (e *exam) unread(subject string, err error) {
	e.partial, e.unfinished = true, e.unfinished || !errors.Is(err, errNoAccount)
	cause, fix, _ := strings.Cut(err.Error(), "\n  fix: ")
	e.raise(warning(checks.NotChecked), subject, cmp.Or(fix, "run this again once vCenter answers"), "%s\nnot checked: %s", cause, needsVCenter)
}

// servers lists the vCenters to read. With a cluster.yaml, no other is ever contacted.
func (e *exam) servers() []bootstrap.VCenter {
	if e.declared != nil {
		return e.declared.VCenters
	}
	var servers []bootstrap.VCenter
	for _, a := range e.addons() {
		for _, entry := range a.vcenters() {
			if !slices.ContainsFunc(servers, func(known bootstrap.VCenter) bool { return strings.EqualFold(known.Server, entry.Server) }) {
				servers = append(servers, bootstrap.VCenter{Server: entry.Server, Port: entry.Port, Address: a.alias(entry.Server)})
			}
		}
	}
	return servers
}

// sought lists the UUIDs and host names by which a VM could be taken for a node, present or lost.
func (e *exam) sought() (uuids, hostnames []string) {
	for i := range e.objects.Nodes {
		n := &e.objects.Nodes[i]
		bound, _ := bootstrap.ParseProviderID(n.Spec.ProviderID)
		uuids, hostnames = append(uuids, bound, n.Status.NodeInfo.SystemUUID), append(hostnames, n.Name)
	}
	for _, providerID := range e.recorded() {
		uuid, _ := bootstrap.ParseProviderID(providerID)
		uuids = append(uuids, uuid)
	}
	return uuids, hostnames
}

var errNoAccount = errors.New("there is no account to read it with\n  fix: set VSPHERE_USER and VSPHERE_PASSWORD")

// visit is the dealings with one vCenter.
type visit struct {
	*exam
	source *survey.Source
	// server and authorities are how this tool trusts it.
	server      bootstrap.VCenter
	authorities []byte
	// outcomes holds the answer to each login, which is tried at most once.
	outcomes map[bootstrap.Account]error
	session  *vcenter.Session
	// csiAccount is the one whose privileges matter, if it is known to work.
	csiAccount bootstrap.Account
}

// enter opens a session: with cluster.yaml as the operator first, and without it as an addon first.
func (v *visit) enter(ctx context.Context) (err error) {
	if v.server.CAFile != "" {
		if v.authorities, err = v.declared.Source.Read(v.server.CAFile); err != nil {
			return err
		}
	}
	if err := v.checkTrust(ctx); err != nil {
		return err
	}
	var own error
	if v.declared != nil {
		if own = v.loginAsOperator(ctx); own != nil && !vcenter.IsRejected(own) && !errors.Is(own, errNoAccount) {
			return own
		}
	}
	if err := v.checkLogins(ctx); err != nil {
		return err
	}
	if v.session == nil && v.declared == nil {
		own = v.loginAsOperator(ctx)
	}
	if v.session == nil {
		return own
	}
	if vcenter.IsRejected(own) {
		v.raise(warning(checks.CredentialsRejected), v.server.Server, "correct the password in your environment or credentialsFile before the next `apply` copies it to the addons",
			"vCenter rejects the login that this command was given, so it read as an addon")
	}
	return nil
}

func (v *visit) loginAsOperator(ctx context.Context) error {
	// The cluster, or whoever made the dump, has chosen this server.
	if meant, _ := credentials.VCenterFromEnvironment(); v.declared == nil && meant.Server != "" && !strings.EqualFold(meant.Server, v.server.Server) {
		return fmt.Errorf("vCenter %s: the environment's login is for %s, so %w, and VSPHERE_SERVER to this vCenter", v.server.Server, meant.Server, errNoAccount)
	}
	account, err := v.source.Accounts.Reader(v.effective, v.server)
	if input.IsWrong(err) && v.server.CredentialsFile == "" {
		return fmt.Errorf("vCenter %s: %w", v.server.Server, errNoAccount)
	} else if err != nil {
		return err
	}
	if v.declared == nil {
		v.source.Progress.Printf("Logging in to %s, which the cluster names, as %s", v.server.HostPort(), account.User)
	}
	err = v.login(ctx, account)
	if err == nil && !v.csi.configured() && v.server.AddonCredentialsFile == "" && v.declared != nil {
		v.csiAccount = account
	}
	return err
}

// login tries an account and keeps the first session. Every failure counts toward a lockout,
// so it sends no other password for a user whose right one is known.
func (v *visit) login(ctx context.Context, account bootstrap.Account) error {
	if outcome, tried := v.outcomes[account]; tried {
		return outcome
	}
	for known, outcome := range v.outcomes {
		if outcome == nil && strings.EqualFold(known.User, account.User) && known.Password != account.Password {
			return &vcenter.RejectedError{Server: v.server.Server, User: account.User}
		}
	}
	session, err := vcenter.Connect(ctx, v.server, v.authorities, account)
	if v.outcomes[account] = err; err == nil && v.session == nil {
		v.session = session
	} else if err == nil {
		session.Close()
	}
	return err
}
