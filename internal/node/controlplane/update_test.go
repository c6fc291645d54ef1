package controlplane

import (
	"strings"
	"testing"
)

func TestUpdateRemovesOnlyWhatWasAppliedAndLeavesWhatCannotChange(t *testing.T) {
	c := config(t, `apiServer:
  certSANs: [own.example, old.example]
  extraArgs:
  - {name: encryption-provider-config, value: /etc/kubernetes/pki/encryption-config.yaml}
  - {name: own, value: "1"}
  - {name: changed, value: "1"}
  - {name: dropped, value: "1"}
  extraVolumes:
  - {name: audit, hostPath: /old, mountPath: /audit}
imageRepository: mirror.example
networking: {podSubnet: 10.244.0.0/16}
unknown: stays
`)
	before := config(t, `{imageRepository: mirror.example, apiServer: {certSANs: [OLD.example], extraArgs: [
		{name: encryption-provider-config, value: /etc/kubernetes/pki/encryption-config.yaml},
		{name: changed, value: "1"}, {name: dropped, value: "1"}], extraVolumes: [{name: audit, hostPath: /old, mountPath: /audit}]}}`)
	wanted := config(t, `{apiServer: {certSANs: [New.example], extraArgs: [{name: changed, value: "2"}]},
		networking: {podSubnet: 10.1.0.0/16}}`)
	_, err := c.Update(before, wanted)
	expectYAML(t, c, err, `apiServer:
  certSANs:
  - own.example
  - new.example
  extraArgs:
  - name: own
    value: "1"
  - name: changed
    value: "2"
  - name: encryption-provider-config
    value: /etc/kubernetes/pki/encryption-config.yaml
imageRepository: registry.k8s.io
networking: {podSubnet: 10.244.0.0/16}
unknown: stays
`)
}

func TestUpdateNeitherTurnsEncryptionOnNorGivesAnExternalEtcdFlags(t *testing.T) {
	const text = "etcd:\n  external: {endpoints: ['https://192.0.2.9:2379']}\n"
	c := config(t, text)
	_, err := c.Update(EmptyConfig(), config(t, `{etcd: {local: {extraArgs: [{name: a, value: b}]}},
		apiServer: {extraArgs: [{name: encryption-provider-config, value: /etc/kubernetes/pki/encryption-config.yaml}]}}`))
	expectYAML(t, c, err, text)
}

func TestUpdateProxyEditsOnlyWhatChanges(t *testing.T) {
	cluster := config(t, "networking: {podSubnet: 10.244.0.0/16}")
	const live = `bindAddress: 0.0.0.0
clusterCIDR: 10.1.0.0/16
conntrack:
  maxPerCore: 0
  min: 7
iptables:
  syncPeriod: 1m0s
mode: ""
`
	update, text, err := cluster.UpdateProxy(
		"{clusterCIDR: 10.1.0.0/16, conntrack: {maxPerCore: 0}}", "{mode: iptables, iptables: {syncPeriod: 60s}, featureGates: {A: true}}", live)
	const want = `bindAddress: 0.0.0.0
clusterCIDR: 10.244.0.0/16
conntrack:
  min: 7
iptables:
  syncPeriod: 1m0s
mode: ""
featureGates:
  A: true
`
	if err != nil || text != want {
		t.Errorf("got %v and\n%s", err, text)
	}
	if foreign := update.Foreign(); len(foreign) != 1 || strings.Join(foreign[0].Path, ".") != "conntrack.min" {
		t.Errorf("somebody else's settings are %v", foreign)
	}
}
