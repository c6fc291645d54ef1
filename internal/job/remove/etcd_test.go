package remove

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/etcd"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

func TestEtcdMustKeepItsQuorum(t *testing.T) {
	// Each letter is a member: healthy, sick or a learner. The first one leaves.
	for states, refusal := range map[string]string{
		"hhh": "", "shh": "", "hh": "", "hhhhs": "",
		"h":     "only voting member",
		"hl":    "only voting member",
		"hhs":   "1 of etcd's 2 members",
		"hhhss": "2 of etcd's 4 members",
	} {
		var members []etcd.Member
		for i, state := range states {
			members = append(members, etcd.Member{ID: uint64(i), Healthy: state != 's', IsLearner: state == 'l'})
		}
		reason := checkQuorumWithout(members, members[0])
		if (reason != nil) != (refusal != "") || reason != nil && !strings.Contains(reason.Error(), refusal) {
			t.Errorf("%s: got %v, want %q", states, reason, refusal)
		}
	}
}

func TestAMemberThatNeverStartedIsToldByItsAddress(t *testing.T) {
	ips := []netip.Addr{netip.MustParseAddr("2001:db8::12")}
	unnamed := etcd.Member{PeerURLs: []string{"https://[2001:db8::12]:2380"}}
	other := etcd.Member{Name: "cp-1", PeerURLs: []string{"https://192.0.2.11:2380"}}
	if !unnamed.BelongsTo("cp-2", ips) || other.BelongsTo("cp-2", ips) {
		t.Error("cp-2 is given the wrong member")
	}
}

func TestTheAPIServerMustStayWithinReach(t *testing.T) {
	cluster, err := kube.ParseDump("objects.yaml", []byte(`
apiVersion: v1
kind: NodeList
items:
  - metadata: {name: cp-1, labels: {node-role.kubernetes.io/control-plane: ""}}
    status: {conditions: [{type: Ready, status: "True"}]}
  - metadata: {name: cp-2, labels: {node-role.kubernetes.io/control-plane: ""}}
    status: {addresses: [{type: InternalIP, address: 192.0.2.12}]}
`))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ node, endpoint, refusal string }{
		{"cp-2", "192.0.2.100:6443", ""},
		{"cp-2", "192.0.2.12:6443", "this node itself"},
		{"cp-2", "cp-2", "this node itself"},
		{"cp-1", "192.0.2.100:6443", "no other control plane is Ready"},
	} {
		reason := checkAPIServerWithout(cluster, cluster.Node(c.node), c.endpoint)
		if (reason != nil) != (c.refusal != "") || reason != nil && !strings.Contains(reason.Error(), c.refusal) {
			t.Errorf("%+v: got %v", c, reason)
		}
	}
}
