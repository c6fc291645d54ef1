package converge

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

const clusterYAML = `
apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: prod
kubernetesVersion: v1.34.3
vcenters: [{server: vc.example.com, folders: [/dc1/vm/prod]}]
controlPlane: {endpoint: 192.0.2.100}
pools: [{name: control-plane, role: control-plane, vms: ["cp-*"]}, {name: workers, vms: ["w-*"]}]
`

// site is the facts of a test. It starts as two control planes and two workers, all bare.
type site struct{ Facts }

func newSite(t *testing.T) *site {
	cluster, err := bootstrap.Parse("cluster.yaml", []byte(clusterYAML))
	if err != nil {
		t.Fatal(err)
	}
	names := []string{"cp-1", "cp-2", "w-1", "w-2"}
	vms := make([]bootstrap.VM, len(names))
	plan := &bootstrap.Plan{Cluster: cluster, Topology: &bootstrap.Topology{VCenters: []bootstrap.Inventory{{VMs: vms}}}}
	s := &site{Facts{Plan: plan, Answers: map[string]Answer{}}}
	for i, name := range names {
		uuid := fmt.Sprintf("42010001-0405-0607-0809-00000000000%d", i)
		vms[i] = bootstrap.VM{
			Name: name, Path: "/dc1/vm/prod/" + name, UUID: uuid, Power: bootstrap.PoweredOn, ToolsRunning: true, Hostname: name,
		}
		plan.Nodes = append(plan.Nodes, bootstrap.Node{
			Name: name, ProviderID: bootstrap.ProviderID(uuid), Pool: cluster.PoolOf(name), VM: &vms[i],
			IPs: []netip.Addr{netip.AddrFrom4([4]byte{192, 0, 2, byte(11 + i)})},
		})
		s.Answers[name] = Answer{Report: &Report{Node: name, Stage: Bare}}
	}
	return s
}

func (s *site) planned(name string) bootstrap.Node {
	node, _ := s.Plan.Node(name)
	return node
}

func (s *site) report(name string) *Report { return s.Answers[name].Report }

func (s *site) object(name string) *corev1.Node { return s.Objects.Node(name) }

// join makes members of nodes, at a release.
func (s *site) join(release string, names ...string) {
	if s.Objects == nil {
		s.Objects = &kube.Snapshot{}
	}
	for _, name := range names {
		object := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}}}
		object.Spec.ProviderID, object.Status.NodeInfo.KubeletVersion = s.planned(name).ProviderID, release
		if s.planned(name).IsControlPlane() {
			object.Labels[kube.LabelControlPlane] = ""
		}
		s.Objects.Nodes = append(s.Objects.Nodes, object)
		s.report(name).Stage, s.report(name).Authority = Joined, "ours"
	}
}

func (s *site) joinAll(release string) { s.join(release, "cp-1", "cp-2", "w-1", "w-2") }

func (s *site) powerOff(name string) {
	s.planned(name).VM.Power = bootstrap.PoweredOff
	delete(s.Answers, name)
}

func (s *site) silence(name string) {
	s.Answers[name] = Answer{Findings: bootstrap.Findings{checks.HostUnreachable.Finding(name, "does not answer", "")}}
}

// forget takes a node out of cluster.yaml.
func (s *site) forget(name string) {
	s.planned(name).VM.Name = "other"
	s.Plan.Nodes = slices.DeleteFunc(s.Plan.Nodes, func(n bootstrap.Node) bool { return n.Name == name })
}

// summary has the work on nodes, or what stops it; and then the workers that are left out.
func summary(w *Work) []string {
	var all []string
	add := func(prefix string, findings bootstrap.Findings) {
		for _, f := range findings {
			all = append(all, prefix+" "+f.Check+" "+f.Subject)
		}
	}
	if refusals := errorsOf(w.Findings.Ignore(w.ignored)); len(refusals) > 0 {
		add("stop", refusals)
		return all
	}
	everybody := func(Node) bool { return true }
	for _, c := range slices.Concat(w.InitChanges(), w.UpgradeChanges(everybody), w.JoinChanges(), w.RemoveChanges(false)) {
		i := slices.IndexFunc(w.Upgrades, func(n Node) bool { return n.Name == c.Subject })
		if i >= 0 && w.MovesCluster(w.Upgrades[i]) {
			c.Action += " first"
		}
		all = append(all, c.Action+" "+c.Subject)
	}
	add("skip", w.Skipped)
	return all
}

func TestDecide(t *testing.T) {
	const old, current = "v1.33.4", "v1.34.3"
	for name, c := range map[string]struct {
		arrange func(*site)
		want    string
	}{
		"bare VMs start a cluster": {func(*site) {}, "init cp-1, join cp-2, join w-1, join w-2"},
		"an init is resumed where it began": {
			func(s *site) { s.report("cp-2").Stage = Initializing }, "init cp-2, join cp-1, join w-1, join w-2",
		},
		"two inits are one too many": {
			func(s *site) { s.report("cp-1").Stage, s.report("cp-2").Stage = Initializing, Initializing }, "stop cluster-exists prod",
		},
		"no cluster starts beside a worker of one": {func(s *site) { s.report("w-2").Stage = Joined }, "stop cluster-exists prod"},
		"nor beside one that is refused for another reason": {func(s *site) {
			refusal := bootstrap.Findings{checks.NodeInUse.Finding("w-2", "has joined elsewhere", "")}
			s.Answers["w-2"] = Answer{Report: &Report{Stage: Joined}, Findings: refusal}
		}, "stop cluster-exists prod"},
		"nor beside one that has answered without a report": {func(s *site) {
			s.silence("w-2")
			s.Answers["w-2"] = Answer{Reached: true, Findings: s.Answers["w-2"].Findings}
		}, "stop cluster-exists prod"},
		"nor with a control plane off": {func(s *site) { s.powerOff("cp-2") }, "stop control-plane-unreachable cp-2"},
		"nor with one that has no address": {func(s *site) {
			s.Plan.Nodes = slices.Delete(s.Plan.Nodes, 0, 1)
		}, "stop control-plane-unreachable cp-1"},
		"nor with one that is silent": {func(s *site) { s.silence("cp-1") }, "stop host-unreachable cp-1"},
		"even if that check is ignored": {
			func(s *site) { s.silence("cp-1"); s.Ignored = []string{"host-unreachable"} }, "stop control-plane-unreachable cp-1",
		},
		"a silent worker is left out": {func(s *site) { s.silence("w-1") }, "init cp-1, join cp-2, join w-2, skip host-unreachable w-1"},
		"and stays so if that check is ignored": {
			func(s *site) { s.silence("w-1"); s.Ignored = []string{"host-unreachable"} },
			"init cp-1, join cp-2, join w-2, skip host-unreachable w-1",
		},

		"a cluster that is up to date": {func(s *site) { s.joinAll(current) }, ""},
		"new VMs join":                 {func(s *site) { s.join(current, "cp-2", "w-2") }, "join cp-1, join w-1"},
		"an init that never got its addons is resumed": {func(s *site) {
			s.join(current, "cp-1")
			s.object("cp-1").Spec.Taints = []corev1.Taint{{Key: kube.TaintUninitialized}}
		}, "init cp-1, join cp-2, join w-1, join w-2"},
		"also once a worker has joined beside it": {func(s *site) {
			s.join(current, "cp-1", "w-1")
			s.object("cp-1").Spec.Taints = []corev1.Taint{{Key: kube.TaintUninitialized}}
			s.object("w-1").Spec.Taints = []corev1.Taint{{Key: kube.TaintUninitialized}}
		}, "init cp-1, join cp-2, join w-2"},
		"but not once the provider has initialised a Node": {func(s *site) {
			s.join(current, "cp-1", "w-1")
			s.object("cp-1").Spec.Taints = []corev1.Taint{{Key: kube.TaintUninitialized}}
		}, "join cp-2, join w-2"},
		"a join is resumed, though its Node has no role yet": {func(s *site) {
			s.joinAll(current)
			s.report("cp-2").Stage, s.object("cp-2").Labels = Joining, nil
		}, "join cp-2"},
		"a wiped worker takes its Node back": {func(s *site) { s.joinAll(current); s.report("w-1").Stage = Bare }, "join w-1"},
		"a wiped control plane does not": {
			func(s *site) { s.joinAll(current); s.report("cp-2").Stage = Bare }, "stop node-name-taken cp-2",
		},
		"not even as a worker": {func(s *site) {
			s.joinAll(current)
			s.report("w-1").Stage, s.object("w-1").Labels[kube.LabelControlPlane] = Bare, ""
		}, "skip node-name-taken w-1"},
		"an abandoned init keeps only its own node out": {
			func(s *site) { s.join(current, "cp-1", "cp-2"); s.report("w-2").Stage = Initializing }, "join w-1, skip node-in-use w-2",
		},
		"a removed worker needs a reset": {
			func(s *site) { s.joinAll(current); s.Objects.Nodes = s.Objects.Nodes[:3] }, "skip node-in-use w-2",
		},
		"a worker of an earlier cluster at this endpoint": {
			func(s *site) { s.joinAll(current); s.report("w-1").Authority = "theirs" }, "skip node-in-use w-1",
		},
		"a new VM under an old name is neither joined nor pruned": {func(s *site) {
			s.joinAll(current)
			s.report("w-1").Stage, s.object("w-1").Spec.ProviderID = Bare, "vsphere://43000000-0000-0000-0000-000000000000"
		}, "skip node-name-taken w-1"},
		"a node keeps its name": {func(s *site) { s.joinAll(current); s.object("w-1").Name = "w-old" }, "stop change-unsupported w-old"},
		"and its role": {
			func(s *site) { s.joinAll(current); s.object("w-1").Labels[kube.LabelControlPlane] = "" }, "stop change-unsupported w-1",
		},
		"and its address": {func(s *site) {
			s.joinAll(current)
			s.object("w-1").Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "198.51.100.9"}}
		}, "stop address-disagrees w-1"},
		"a cluster without a provider migrates first": {func(s *site) {
			s.joinAll(current)
			s.object("w-1").Spec.ProviderID, s.object("w-1").Status.NodeInfo.SystemUUID = "", s.planned("w-1").VM.UUID
		}, "stop provider-id-missing w-1"},
		"a cluster of which no control plane is a member": {func(s *site) { s.join(current, "w-1") }, "stop wrong-cluster 192.0.2.100:6443"},

		"an upgrade": {func(s *site) { s.joinAll(old) }, "upgrade first cp-1, upgrade cp-2, upgrade w-1, upgrade w-2"},
		"is resumed where it stopped, and still as the first": {func(s *site) {
			s.joinAll(old)
			s.report("cp-2").Upgrading, s.object("cp-2").Status.NodeInfo.KubeletVersion = true, current
		}, "upgrade first cp-2, upgrade cp-1, upgrade w-1, upgrade w-2"},
		"has only one first": {
			func(s *site) { s.join(current, "cp-1", "w-1", "w-2"); s.join(old, "cp-2") }, "upgrade cp-2",
		},
		"counts a control plane whose components are behind": {
			func(s *site) { s.joinAll(current); s.report("cp-2").Behind = true }, "upgrade cp-2",
		},
		"lifts a cordon that a killed run has left, before it sets another": {func(s *site) {
			s.join(current, "cp-1", "cp-2", "w-2")
			s.join(old, "w-1")
			s.object("w-2").Annotations = map[string]string{cordonAnnotation: "true"}
		}, "upgrade w-2, upgrade w-1"},
		"goes on without a worker that is off": {
			func(s *site) { s.joinAll(old); s.powerOff("w-1") }, "upgrade first cp-1, upgrade cp-2, upgrade w-2",
		},
		"but not without a control plane":    {func(s *site) { s.joinAll(old); s.powerOff("cp-1") }, "stop control-plane-unreachable cp-1"},
		"or with one that is not the file's": {func(s *site) { s.joinAll(old); s.forget("cp-2") }, "stop version-skew cp-2"},

		"a Node whose VM has left": {func(s *site) { s.joinAll(current); s.forget("w-2") }, "remove w-2"},
		"is as intended with openJoin": {
			func(s *site) { s.joinAll(current); s.forget("w-2"); s.Plan.Cluster.OpenJoin = true }, "",
		},
		"a Node whose VM is left out of the plan has not left": {func(s *site) {
			s.joinAll(current)
			s.Plan.Nodes, s.Plan.LeftOut = s.Plan.Nodes[:3], []bootstrap.Node{{VM: s.planned("w-2").VM}}
		}, ""},
		"a dump without Nodes proves none absent": {func(s *site) { s.join(current); s.Answers = nil }, ""},
		"nor one without control planes":          {func(s *site) { s.join(current, "w-1"); s.Answers = nil }, "join w-2"},
		"a dump of another cluster": {func(s *site) {
			s.join(current, "cp-1")
			s.Answers, s.object("cp-1").Spec.ProviderID = nil, "vsphere://43000000-0000-0000-0000-000000000000"
		}, "stop node-name-taken cp-1, stop wrong-cluster nodes"},
		"a dump is enough for joins and upgrades": {func(s *site) {
			s.join(old, "cp-1", "w-1")
			s.Answers = nil
		}, "upgrade first cp-1, upgrade w-1, join cp-2, join w-2"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			c.arrange(s)
			if got := strings.Join(summary(Decide(s.Facts)), ", "); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestAWorkerThatIsDownAndUnknownIsOnlyAWarningInAPlan(t *testing.T) {
	s := newSite(t)
	s.powerOff("cp-2")
	s.powerOff("w-2")
	findings := bootstrap.Findings{
		checks.VMPoweredOff.Finding("cp-2", "", ""), checks.VMPoweredOff.Finding("w-2", "", ""), checks.UUIDDuplicate.Finding("w-2", "", ""),
	}
	got := lists.Map(SpareDownWorkers(s.Plan, findings), func(f bootstrap.Finding) bootstrap.Severity { return f.Severity })
	if diff := cmp.Diff([]bootstrap.Severity{"error", "warning", "error"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if down := DownWorkers(s.Plan); len(down) != 1 || down[0].Subject != "w-2" || down.Err() == nil {
		t.Errorf("the workers that are down: %v", down)
	}
}

func TestDescribeJoinsNodesThatGetTheSame(t *testing.T) {
	got := Describe([]Change{
		{AreaHost, Prepare, "w-1", "install kubeadm\n"}, {AreaHost, Prepare, "w-2", "install kubeadm\n"}, {AreaHost, Prepare, "w-3", "swap\n"},
		{AreaAddon, "create", "Namespace a", ""}, {AreaAddon, "create", "Namespace \x1b[2Jb", ""},
	})
	const want = `host     prepare  w-1, w-2
                    install kubeadm
host     prepare  w-3
                    swap
addon    create   Namespace a
addon    create   Namespace \u001b[2Jb
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
