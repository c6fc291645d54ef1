package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/credentials"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

const needsVCenter = "the VMs behind the Nodes"

// readVCenters judges the addons' trust and logins, and reads every vCenter that lets it.
func (d *diagnosis) readVCenters(ctx context.Context, accounts *credentials.Resolver) error {
	var sessions, opened vcenter.Sessions
	defer func() { opened.Close() }()
	var query vcenter.Query

	servers := d.servers()
	if len(servers) == 0 {
		d.partial = true
		d.add(warning(checks.NotChecked).Finding("vCenter",
			fmt.Sprintf("there is no cluster.yaml, and no addon's configuration names a vCenter\nnot checked: %s", needsVCenter),
			"pass --config with the cluster's cluster.yaml"))
	}
	for i, server := range servers {
		v := &vcenterProbe{diagnosis: d, accounts: accounts, server: server, outcomes: map[bootstrap.Account]error{}}
		if len(d.options.Sessions) > 0 {
			v.lent = d.options.Sessions[i]
		}
		err := v.connect(ctx)
		d.tried = slices.AppendSeq(d.tried, maps.Keys(v.outcomes))
		if v.session != nil {
			sessions, query.Addons = append(sessions, v.session), append(query.Addons, v.csiAccount)
		}
		if v.session != nil && v.session != v.lent {
			opened = append(opened, v.session)
		}
		switch {
		case ctx.Err() != nil, diag.IsInput(err):
			return cmp.Or(err, context.Cause(ctx))
		case err != nil:
			d.reportUnread(server.Server, err)
		}
	}

	d.topology = &bootstrap.Topology{}
	if len(sessions) == 0 {
		return nil
	}
	defer accounts.Progress.Working("Reading vCenter")()
	query.UUIDs, query.Hostnames = d.lookupKeys()
	topology, err := sessions.Discover(ctx, d.effective, query)
	if err != nil && ctx.Err() == nil && (d.effective.CSI != nil || d.effective.Zones != nil) {
		// An account that may read VMs may still be denied tags and privileges.
		first := err
		d.effective.CSI, d.effective.Zones = nil, nil
		if topology, err = sessions.Discover(ctx, d.effective, query); err == nil {
			d.notChecked("vCenter", first, "zones, datastores and privileges")
		}
	}
	switch {
	case ctx.Err() != nil:
		return cmp.Or(err, context.Cause(ctx))
	case err != nil:
		d.reportUnread("vCenter", err)
	default:
		d.topology = topology
	}
	return nil
}

func (d *diagnosis) reportUnread(subject string, err error) {
	d.partial, d.unfinished = true, d.unfinished || !credentials.IsWithheld(err)
	d.add(warning(checks.NotChecked).Finding(subject,
		fmt.Sprintf("%v\nnot checked: %s", err, needsVCenter),
		cmp.Or(diag.Fix(err), "run this again once vCenter answers")))
}

// servers lists the vCenters to read. With a cluster.yaml, no other is ever contacted.
func (d *diagnosis) servers() []bootstrap.VCenter {
	if d.declared != nil {
		return d.declared.VCenters
	}
	var servers []bootstrap.VCenter
	for _, a := range d.addons() {
		for _, entry := range a.vcenters() {
			if !slices.ContainsFunc(servers, func(known bootstrap.VCenter) bool { return strings.EqualFold(known.Server, entry.Server) }) {
				servers = append(servers, bootstrap.VCenter{Server: entry.Server, Port: entry.Port, Address: a.alias(entry.Server)})
			}
		}
	}
	return servers
}

// lookupKeys lists the UUIDs and host names by which a VM could be taken for a node, present or lost.
func (d *diagnosis) lookupKeys() (uuids, hostnames []string) {
	for i := range d.objects.Nodes {
		n := &d.objects.Nodes[i]
		uuids, hostnames = append(uuids, identity.BoundUUID(n), n.Status.NodeInfo.SystemUUID), append(hostnames, n.Name)
	}
	for _, providerID := range d.recordedIDs() {
		uuid, _ := bootstrap.ParseProviderID(providerID)
		uuids = append(uuids, uuid)
	}
	return uuids, hostnames
}

// vcenterProbe holds the trust checks and logins for one vCenter.
type vcenterProbe struct {
	*diagnosis
	accounts *credentials.Resolver
	// server and authorities hold the trust of cluster.yaml, or without that file the trust of the addons.
	server      bootstrap.VCenter
	authorities []byte
	// outcomes holds the answer to each login, which is tried at most once.
	outcomes map[bootstrap.Account]error
	session  *vcenter.Session
	// lent is the user's session, if the caller has one.
	lent *vcenter.Session
	// csiAccount is the one whose privileges matter, if it is known to work.
	csiAccount bootstrap.Account
}

// connect opens a session: with cluster.yaml as the operator first, and without it as an addon first.
func (v *vcenterProbe) connect(ctx context.Context) (err error) {
	if limit := v.options.LoginLimit; limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit, wait.TimeoutError(fmt.Sprintf("it has not answered within %s", limit)))
		defer cancel()
	}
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
		if own = v.loginAsOperator(ctx); own != nil && !vcenter.IsRejected(own) && !credentials.IsWithheld(own) {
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
		v.add(warning(checks.CredentialsRejected).Finding(v.server.Server,
			"vCenter rejects the login that this command was given, so it read as an addon",
			"correct the password in your environment or credentialsFile before the next `apply` copies it to the addons"))
	}
	return nil
}

// loginAsOperator sends the user's login to a vCenter of cluster.yaml.
func (v *vcenterProbe) loginAsOperator(ctx context.Context) error {
	account, err := v.accounts.Reader(v.declared, v.server)
	if diag.IsInput(err) && v.server.CredentialsFile == "" {
		return credentials.Withheld("vCenter "+v.server.Server+": there is no account to read it with", "set VSPHERE_USER and VSPHERE_PASSWORD")
	} else if err != nil {
		return err
	}
	if v.lent != nil {
		v.session, v.outcomes[account] = v.lent, nil
	}
	err = v.login(ctx, credentials.Login{Server: v.server, Authorities: v.authorities, Account: account})
	if err == nil && !v.csi.configured() && v.server.AddonCredentialsFile == "" {
		v.csiAccount = account
	}
	return err
}

// loginToDiscovered sends the user's login to a vCenter that only the addons name, if the user allows that.
func (v *vcenterProbe) loginToDiscovered(ctx context.Context) error {
	login, err := v.accounts.ForDiscovered(v.server, v.authorities)
	if err != nil {
		return err
	}
	return credentials.WithTrustHint(v.login(ctx, login))
}

// login tries an account and keeps the first session. Every failure counts toward a lockout,
// so it sends no other password for a user whose right one is known.
func (v *vcenterProbe) login(ctx context.Context, login credentials.Login) error {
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
	v.outcomes[account] = err
	if err == nil && v.session == nil {
		v.session = session
	} else if err == nil {
		session.Close()
	}
	return err
}
