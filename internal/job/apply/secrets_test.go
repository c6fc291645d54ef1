//go:build realbin

package apply_test

import (
	"fmt"
	"path/filepath"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

func (s *site) secret(namespace, name string) map[string]string {
	secret, err := s.client.CoreV1().Secrets(namespace).Get(s.Context(), name, metav1.GetOptions{})
	s.must(err)
	values := map[string]string{}
	for key, value := range secret.Data {
		values[key] = string(value)
	}
	return values
}

func TestPasswordRotation(t *testing.T) {
	s := newSite(t)
	s.write("ca.pem", string(s.vcenter.CA()))
	config := fmt.Sprintf(`
vcenters: [{server: "%s", caFile: ca.pem, folders: [%s], credentialsFile: login.yaml}]
csi: {clusterID: prod}`, s.vcenter.Address(), folder)
	s.configure(config)
	bundle := filepath.Join(s.dir, "bundle")
	if exit, _, stderr := s.command("", "render", "--out", bundle); exit != 0 {
		t.Fatal(stderr)
	}

	s.step("a bundle alone cannot make the first Secrets", func(s *site) {
		s.fails(2, "the addons need "+providerLogin, "--yes", "--bundle", bundle)
	})
	s.step("a bundle and the output of secrets can", func(s *site) {
		_, secrets, _ := s.command("", "secrets")
		s.vcenter.ResetUsage()
		s.apply("--bundle", bundle, "--secrets", s.write("secrets.yaml", secrets))
		equal(s, s.vcenter.Usage().Logins, 1)
		r := s.apply("--bundle", bundle)
		equal(s, r.steps(), nil)
		s.wantText(r.finding("not-checked"), "Secrets are left as they are")
	})
	s.step("a further authority reaches both addons, and gives them new pods", func(s *site) {
		next, _, err := cert.GenerateSelfSignedCertKey("next.invalid", nil, nil)
		s.must(err)
		s.write("ca.pem", string(s.vcenter.CA())+string(next))
		r := s.apply()
		equal(s, r.steps(), []string{"update ConfigMap kube-system/vsphere-ca",
			"update ConfigMap vmware-system-csi/vsphere-ca", "update " + csiDeployment, "update " + providerSet})
		s.wantText(r.diff(csiDeployment), "config-sha256")
		s.wantText(r.diff(providerSet), "config-sha256")
	})
	s.step("a wrong password is tried once and written nowhere", func(s *site) {
		s.setPassword(newPassword)
		s.vcenter.ResetUsage()
		s.refused("credentials-rejected", "rejects the login of k8s@vsphere.local", "--secrets-only")
		equal(s, s.vcenter.Usage().Logins, 1)
	})
	s.step("other changes to the driver's file do not slip in", func(s *site) {
		s.configure(config[:len(config)-1] + `, sections: {Snapshot: {global-max-snapshots-per-block-volume: "5"}}}`)
		s.refused("drift", "changes more of it than the login", "--secrets-only")
		s.configure(`vcenters: [{server: vc.invalid, folders: [/dc1/vm/prod], credentialsFile: login.yaml}]`)
		s.refused("drift", "would lose the login for 127.0.0.1", "--secrets-only", "--skip-phases", "login")
		s.configure(config)
	})
	s.step("the right one reaches every copy, though every VM is off", func(s *site) {
		s.vcenter.SetPassword(vcsim.User, newPassword)
		for _, vm := range []string{"cp-1", "w-1", "w-2"} {
			s.must(s.vcenter.PowerOff(folder + "/" + vm))
		}
		pod := func(namespace, name, labels, account string) string {
			return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: %s, labels: {%s}}, "+
				"spec: {serviceAccountName: %s, containers: [{name: main, image: pause}]}}\n---\n", name, namespace, labels, account)
		}
		s.create(pod("kube-system", "provider", "name: vsphere-cloud-controller-manager", "default") +
			pod("kube-system", "bystander", "name: dns", "default") +
			pod("vmware-system-csi", "controller", "app: vsphere-csi-controller", "vsphere-csi-controller") +
			pod("vmware-system-csi", "plugin", "app: vsphere-csi-node", "vsphere-csi-node"))
		s.kubectl("", "-n", "kubeadm-vsphere", "patch", "secret", "vsphere-cloud-secret", "-p", `{"stringData":{"stray":"key"}}`)

		s.vcenter.ResetUsage()
		r := s.apply("--secrets-only", "-v", "10")
		equal(s, r.steps(), []string{"update " + providerLogin, "update " + csiLogin, "restart " + providerSet, "restart " + csiDeployment})
		equal(s, r.diff(csiLogin), "the password for 127.0.0.1 changes\n")
		usage := s.vcenter.Usage()
		equal(s, [2]int{usage.Logins, usage.OpenSessions}, [2]int{1, 0})
		equal(s, s.secret("kubeadm-vsphere", "vsphere-cloud-secret"),
			map[string]string{"127.0.0.1.username": vcsim.User, "127.0.0.1.password": newPassword})
		s.wantText(s.secret("vmware-system-csi", "vsphere-config-secret")["csi-vsphere.conf"], `password = "Next\"Pass#2"`)
		equal(s, s.kubectl("", "get", "pods", "-A", "-o", "name"), "pod/bystander\npod/plugin\n")
		equal(s, s.apply("--secrets-only").steps(), nil)
	})
	s.step("a certificate that is not trusted stops it, unless the login is skipped", func(s *site) {
		s.configure(fmt.Sprintf(`vcenters: [{server: "%s", folders: [%s], credentialsFile: login.yaml}]`, s.vcenter.Address(), folder))
		s.setPassword(oldPassword)
		s.fails(3, "--skip-phases login", "--yes", "--secrets-only")
		s.wantText(s.apply("--secrets-only", "--skip-phases", "login").finding("addon-not-ours"), csiDeployment+" has its own copy of a login")
		equal(s, s.secret("kubeadm-vsphere", "vsphere-cloud-secret")["127.0.0.1.password"], oldPassword)
	})
	s.step("an immutable Secret stops it before the first write", func(s *site) {
		s.kubectl("", "-n", "kubeadm-vsphere", "patch", "secret", "vsphere-cloud-secret", "-p", `{"immutable":true}`)
		s.setPassword(newPassword)
		s.fails(2, "is immutable", "--yes", "--secrets-only")
	})
}
