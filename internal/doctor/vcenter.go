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
	e.partial, e.unfinished = true, e.unfinished || !isWithheld(err)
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

func isWithheld(err error) bool {
	_, withheld := errors.AsType[*credentials.WithheldError](err)
	return withheld
}

// visit is the dealings with one vCenter.
type visit struct {
	*exam
	source *survey.Source
	// server and authorities hold the trust of cluster.yaml, or without that file the trust of the addons.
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
		if own = v.loginAsOperator(ctx); own != nil && !vcenter.IsRejected(own) && !isWithheld(own) {
			return own
		}
	}
	if err := v.checkLogins(ctx); err != nil {
		return err
	}
	if v.session == nil && v.declared == nil {
		own = v.loginToDiscovered(ctx)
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

// loginAsOperator sends the user's login to a vCenter of cluster.yaml.
func (v *visit) loginAsOperator(ctx context.Context) error {
	account, err := v.source.Accounts.Reader(v.declared, v.server)
	if input.IsWrong(err) && v.server.CredentialsFile == "" {
		return &credentials.WithheldError{
			Reason: fmt.Sprintf("vCenter %s: there is no account to read it with", v.server.Server),
			Fix:    "set VSPHERE_USER and VSPHERE_PASSWORD",
		}
	} else if err != nil {
		return err
	}
	err = v.login(ctx, credentials.Login{Server: v.server, Authorities: v.authorities, Account: account})
	if err == nil && !v.csi.configured() && v.server.AddonCredentialsFile == "" {
		v.csiAccount = account
	}
	return err
}

// loginToDiscovered sends the user's login to a vCenter that only the addons name, if the user allows that.
func (v *visit) loginToDiscovered(ctx context.Context) error {
	login, err := v.source.Accounts.ForDiscovered(v.server, v.authorities)
	if err != nil {
		return err
	}
	return credentials.WithTrustHint(v.login(ctx, login))
}

// login tries an account and keeps the first session. Every failure counts toward a lockout,
// so it sends no other password for a user whose right one is known.
func (v *visit) login(ctx context.Context, login credentials.Login) error {
	account := login.Account
	if outcome, tried := v.outcomes[account]; tried {
		return outcome
	}
	for known, outcome := range v.outcomes {
		if outcome == nil && strings.EqualFold(known.User, account.User) && known.Password != account.Password {
			return &vcenter.RejectedError{Server: v.server.Server, User: account.User}
		}
	}
	session, err := vcenter.Connect(ctx, login.Server, login.Authorities, account)
	if v.outcomes[account] = err; err == nil && v.session == nil {
		v.session = session
	} else if err == nil {
		session.Close()
	}
	return err
}
