//go:build realbin

package apply_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

func TestTheFencingLoginGoesOnlyToTheWatchers(t *testing.T) {
	const user, stored = "fence@vsphere.local", "Secret kubeadm-vsphere-fencing/vsphere-fencing"
	s := newSite(t)
	configure := func(s *site, keys string) {
		s.configure(fmt.Sprintf(`
vcenters: [{server: "%s", thumbprint: "%s", folders: [%s], credentialsFile: login.yaml, fencingCredentialsFile: fence.yaml}]
recoverWatch: true
%s`, s.vcenter.Address(), s.vcenter.Thumbprint(), folder, keys))
	}
	login := func(user, password string) {
		s.write("fence.yaml", fmt.Sprintf("user: '%s'\npassword: '%s'\n", user, password))
	}
	s.vcenter.SetPassword(user, oldPassword)
	configure(s, "fencing: true")

	s.step("the addons' user is refused", func(s *site) {
		login(`VSPHERE.LOCAL\K8s`, vcsim.Password)
		s.fails(2, "which is the addons' account", "--yes")
	})
	s.step("a wrong password is stored nowhere", func(s *site) {
		login(user, newPassword)
		s.refused("credentials-rejected", "rejects the login of "+user)
		equal(s, s.has(stored), false)
	})
	s.step("nor is an account that may not power a VM off", func(s *site) {
		s.vcenter = vcsim.Run(s, vcsim.Config{VMs: siteVMs(), Accounts: []vcsim.Account{
			{User: vcsim.User, Password: vcsim.Password},
			{User: user, Password: oldPassword, Denied: map[string][]string{folder + "/w-2": {"VirtualMachine.Interact.PowerOff"}}},
		}})
		configure(s, "fencing: true")
		login(user, oldPassword)
		s.refused("credentials-rejected", "may not power off "+folder+"/w-2;")
	})
	configure(s, "fencing: true")
	s.step("the watchers may read the right one, and the cloud provider may not", func(s *site) {
		login(user, oldPassword)
		equal(s, s.apply().diff(stored), "+user for 127.0.0.1="+user+"\n")
		equal(s, s.apply().steps(), nil)
		may := func(account, verb string) string {
			return s.kubectl(fmt.Sprintf(`---
{apiVersion: authorization.k8s.io/v1, kind: SubjectAccessReview, spec: {user: "system:serviceaccount:%s",
  resourceAttributes: {namespace: kubeadm-vsphere-fencing, resource: secrets, name: vsphere-fencing, verb: %s}}}`, account, verb),
				"create", "--validate=false", "-f", "-", "-o", "jsonpath={.status.allowed}")
		}
		const provider = "kube-system:cloud-controller-manager"
		equal(s, []string{may("kubeadm-vsphere:recover", "get"), may(provider, "get"), may(provider, "list")}, []string{"true", "false", "false"})
	})
	s.step("a rotation restarts no addon", func(s *site) {
		s.vcenter.SetPassword(user, newPassword)
		login(user, newPassword)
		r := s.apply("--secrets-only", "-v", "10")
		equal(s, r.steps(), []string{"update " + stored})
		equal(s, r.diff(stored), "the password for 127.0.0.1 changes\n")
	})
	s.step("it goes with fencing, also under gitOps", func(s *site) {
		configure(s, "gitOps: true")
		s.apply()
		equal(s, s.has(stored), false)
		configure(s, "")
		equal(s, slices.Contains(s.apply().steps(), "delete Namespace kubeadm-vsphere-fencing"), true)
	})
}
