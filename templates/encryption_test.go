package templates_test

import (
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

func TestEncryptSecretsAddsTheFlagBesideTheUsersOwn(t *testing.T) {
	const (
		own  = "clusterConfiguration: {apiServer: {extraArgs: [{name: api-audiences, value: a}, {name: api-audiences, value: b}]}}\n"
		flag = "- name: encryption-provider-config\n    value: /etc/kubernetes/pki/encryption-config.yaml\n"
	)
	for more, want := range map[string]int{own: 0, own + "encryptSecrets: true\n": 1} {
		set, err := templates.Build(parse(t, more))
		if err != nil {
			t.Fatal(err)
		}
		if got := set.ClusterConfiguration; strings.Count(got, flag) != want || strings.Count(got, "api-audiences") != 2 {
			t.Errorf("want the flag %d times, and both of the user's, in:\n%s", want, got)
		}
	}
}

func TestEncryptSecretsRefusesWhatWouldHideItsKey(t *testing.T) {
	const patch = `patches: [{target: {kind: Pod, name: kube-apiserver}, ` +
		`patch: '[{op: add, path: /spec/containers/0/command/-, value: --encryption-provider-config=/x}]'}]`
	for more, says := range map[string]string{
		"clusterConfiguration: {apiServer: {extraArgs: [{name: encryption-provider-config, value: /x}]}}": "takes only one",
		"clusterConfiguration: {certificatesDir: /srv/pki}":                                               "does not mount",
		patch: "takes only one",
	} {
		if got := refusal(t, "encryptSecrets: true\n"+more+"\n"); !strings.Contains(got, says) {
			t.Errorf("%s: got %s", more, got)
		}
	}
}
