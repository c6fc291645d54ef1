package restore

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive/archivetest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

func expectFindings(t *testing.T, name string, got bootstrap.Findings, want ...string) {
	t.Helper()
	if !slices.Equal(lists.Map(got, func(f bootstrap.Finding) string { return f.Check + " " + f.Subject }), want) {
		t.Errorf("%s: got %+v, want %q", name, got, want)
	}
}

func uuid(digit string) string { return "42000000-0000-0000-0000-00000000000" + digit }

func controlPlane(digit string) Answer {
	return Answer{Status: &Status{}, Node: bootstrap.Node{
		Name: "cp-" + digit, VM: &bootstrap.VM{UUID: uuid(digit)}, Pool: &bootstrap.Pool{Role: "control-plane"},
		IPs: []netip.Addr{netip.MustParseAddr("192.0.2.1" + digit)},
	}}
}

func member(digit string) archive.Member {
	return archive.Member{
		Name: "cp-" + digit, PeerURLs: []string{"https://192.0.2.1" + digit + ":2380"}, ProviderID: "vsphere://" + uuid(digit),
	}
}

func TestWhatASourceIsRefusedFor(t *testing.T) {
	cluster := &bootstrap.Cluster{Name: "prod", KubernetesVersion: "v1.34.1"}
	cluster.ControlPlane.Endpoint = "192.0.2.100:6443"
	for name, c := range map[string]struct {
		spoil func(*archive.Archive, *Status)
		want  []string
	}{
		"nothing":          {func(*archive.Archive, *Status) {}, nil},
		"a bare VM":        {func(_ *archive.Archive, s *Status) { *s = Status{} }, nil},
		"another name":     {func(a *archive.Archive, _ *Status) { a.Cluster = "staging" }, []string{"wrong-cluster a"}},
		"another endpoint": {func(a *archive.Archive, _ *Status) { a.Endpoint = "192.0.2.99:6443" }, []string{"wrong-cluster a"}},
		"another CA":       {func(_ *archive.Archive, s *Status) { s.Authorities = []string{"sha256:00"} }, []string{"wrong-cluster a"}},
		"another minor":    {func(a *archive.Archive, _ *Status) { a.Kubernetes = "v1.33.4" }, []string{"restore-unsafe a"}},
		"an external etcd": {func(a *archive.Archive, _ *Status) { a.ExternalEtcd = true }, []string{"restore-unsafe a"}},
		"an external CA":   {func(a *archive.Archive, _ *Status) { delete(a.Keys, host.CAKey) }, []string{"restore-unsafe a"}},
		"a newer kubelet":  {func(_ *archive.Archive, s *Status) { s.Kubelet = "v1.35.0" }, []string{"version-skew cp-1"}},
	} {
		from, node := archivetest.New(t), controlPlane("1")
		node.Status = &Status{Authorities: from.Keys.Authorities(), Kubelet: "v1.34.3", Server: "https://192.0.2.100:6443"}
		c.spoil(from, node.Status)
		expectFindings(t, name, append(CheckOrigin("a", from, cluster), CheckNodes("a", from, cluster, []Answer{node})...), c.want...)
	}
	external := SettingsOf(map[string][]byte{"init.yaml": []byte("kind: InitConfiguration\n---\netcd: {external: {}}\n")})
	expectFindings(t, "an external etcd in cluster.yaml", CheckSettings(external), "restore-unsafe cluster.yaml")
}

func TestAnEncryptionConfigurationOfTheUsersMustFitTheData(t *testing.T) {
	const rendered = "/etc/kubernetes/vsphere/files/config.yaml"
	const flag = `apiServer: {extraArgs: [{name: encryption-provider-config, value: /keys/config.yaml}],
  extraVolumes: [{mountPath: /keys, hostPath: /srv}]}`
	const inFiles = "apiServer: {extraArgs: [{name: encryption-provider-config, value: " + rendered + "}]}"
	for _, c := range []struct {
		archived, initYAML, file, patch string
		fits                            bool
	}{
		{fits: true}, {initYAML: flag}, {archived: "/srv/config.yaml"}, {archived: "/srv/other.yaml", initYAML: flag},
		{archived: "/srv/config.yaml", initYAML: flag, fits: true},
		{archived: "/etc/cron.d/config.yaml", initYAML: flag}, {archived: "/keys/config.yaml", initYAML: flag},
		{archived: "/srv/config.yaml", patch: `[{op: add, value: "--encryption-provider-config=/srv/config.yaml"}]`, fits: true},
		{archived: rendered, initYAML: inFiles, file: "then", fits: true}, {archived: rendered, initYAML: inFiles, file: "now"},
	} {
		from := &archive.Archive{Origin: archive.Origin{EncryptionConfig: c.archived}, Keys: archive.Keys{c.archived: {Content: []byte("then")}}}
		got := CheckEncryption("a", from, map[string][]byte{
			"init.yaml": []byte(c.initYAML), "files/config.yaml": []byte(c.file), "patches/kube-apiserver+json.yaml": []byte(c.patch),
		})
		if (len(got) == 0) != c.fits {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestTheRestoreStartsWhereTheEndpointLeads(t *testing.T) {
	nodes := []Answer{controlPlane("1"), controlPlane("2")}
	for _, node := range nodes {
		node.Status.Endpoint = nodes[1].IPs
	}
	origin := archive.Origin{Members: []archive.Member{member("1"), member("2")}}
	if first := ChooseFirst(nodes); first.Name != "cp-2" {
		t.Errorf("the first is %s", first.Name)
	}
	expectFindings(t, "there", CheckFirst(nodes[1], origin, nodes))
	expectFindings(t, "elsewhere", CheckFirst(nodes[0], origin, nodes), "restore-unsafe controlPlane.endpoint")
	nodes[0].Status.NoRoom = "full"
	expectFindings(t, "no room on another", CheckFirst(nodes[1], origin, nodes), "restore-unsafe cp-1")
}

func vCenterWith(vms ...bootstrap.VM) *bootstrap.Topology {
	for i := range vms {
		vms[i].Connection = bootstrap.Connected
	}
	hosts := []bootstrap.Host{{Path: "up", Connection: bootstrap.Connected}, {Path: "lost", Connection: "notResponding"}}
	return &bootstrap.Topology{VCenters: []bootstrap.Inventory{{Others: vms, Hosts: hosts}}}
}

func TestEveryMemberThatIsNotReachedMustBeProvedStopped(t *testing.T) {
	// cp-2 is down, cp-3 has left the pools, and the VM of cp-4 is not known.
	plan := &bootstrap.Plan{Nodes: []bootstrap.Node{controlPlane("1").Node}, LeftOut: []bootstrap.Node{controlPlane("2").Node}}
	members := []archive.Member{member("1"), member("2"), member("3"), {Name: "cp-4", PeerURLs: member("4").PeerURLs}}
	absent, peers := Absentees(plan, members, []Answer{controlPlane("1")})
	diff := cmp.Diff([]Absent{{"cp-2", uuid("2")}, {"cp-3", uuid("3")}, {"cp-4", ""}}, absent) +
		cmp.Diff([]string{"192.0.2.12:2380", "192.0.2.13:2380", "192.0.2.14:2380"}, peers)
	if diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}

	off := bootstrap.VM{UUID: uuid("2"), Host: "up", Power: bootstrap.PoweredOff}
	proof := ProveStopped(absent, vCenterWith(off), nil)
	expectFindings(t, "off", proof.Findings, "old-member-left cp-2")
	if !slices.Equal(proof.Unseen, []string{"cp-3", "cp-4"}) {
		t.Errorf("unseen are %q", proof.Unseen)
	}
	expectFindings(t, "an answer", ProveStopped(absent[2:], vCenterWith(), peers[2:]).Findings, "restore-unsafe 192.0.2.14:2380")
	for name, vms := range map[string][]bootstrap.VM{
		"running":        {{UUID: uuid("2"), Host: "up", Power: bootstrap.PoweredOn}},
		"suspended":      {{UUID: uuid("2"), Host: "up", Power: "suspended"}},
		"on a lost host": {{UUID: uuid("2"), Host: "lost", Power: bootstrap.PoweredOff}},
		"a running copy": {off, {UUID: uuid("2"), Host: "up", Power: bootstrap.PoweredOn}, off},
	} {
		expectFindings(t, name, ProveStopped(absent[:1], vCenterWith(vms...), nil).Findings, "restore-unsafe cp-2")
	}
}

func TestVolumesOnWhichTheClusterAndVCenterDisagree(t *testing.T) {
	objects := &kube.Snapshot{Nodes: []corev1.Node{
		{ObjectMeta: metav1.ObjectMeta{Name: "w-1"}, Spec: corev1.NodeSpec{ProviderID: "vsphere://" + uuid("1")}},
	}}
	for _, name := range []string{"agreed", "attached-since", "detached-since", "deleted-since", "file:share"} {
		source := corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: kube.CSIDriverName, VolumeHandle: name}}
		objects.Volumes = append(objects.Volumes, corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: "pv-" + name}, Spec: corev1.PersistentVolumeSpec{PersistentVolumeSource: source},
		})
	}
	for _, name := range []string{"pv-agreed", "pv-detached-since", "pv-file:share"} {
		objects.VolumeAttachments = append(objects.VolumeAttachments, storagev1.VolumeAttachment{
			Spec: storagev1.VolumeAttachmentSpec{
				NodeName: "w-1", Attacher: kube.CSIDriverName, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &name},
			},
			Status: storagev1.VolumeAttachmentStatus{Attached: true},
		})
	}
	vms := vCenterWith(bootstrap.VM{UUID: uuid("1"), Disks: []bootstrap.Disk{{ID: "agreed"}, {ID: "attached-since"}, {ID: "made-since"}}})
	expectFindings(t, "attachments", CompareAttachments(objects, vms),
		"volume-mismatch pv-attached-since", "volume-mismatch made-since", "volume-mismatch pv-detached-since")

	volumes := []vcenter.Volume{{ID: "another-clusters", Clusters: []string{"staging"}}}
	for _, id := range []string{"agreed", "attached-since", "detached-since", "file:share", "made-since"} {
		volumes = append(volumes, vcenter.Volume{ID: id, Clusters: []string{"prod"}})
	}
	for name, csi := range map[string]*bootstrap.CSI{"a declared cluster ID": {ClusterID: "prod"}, "one that the driver made up": nil} {
		expectFindings(t, name, CompareVolumes(objects, volumes, csi), "volume-mismatch pv-deleted-since", "volume-mismatch made-since")
	}
}

func TestTheNetworkMustBeThatOfTheData(t *testing.T) {
	had := archive.Network{PodSubnet: "10.244.0.0/16", ServiceSubnet: "10.96.0.0/12", DNSDomain: "cluster.local"}
	for initYAML, want := range map[string]int{
		"networking: {podSubnet: 10.244.0.0/16}":                                       0,
		"controllerManager: {extraArgs: [{name: cluster-cidr, value: 10.244.0.0/16}]}": 0,
		"networking: {}": 1,
		"networking: {podSubnet: 10.245.0.0/16, serviceSubnet: 10.97.0.0/16, dnsDomain: other.local}": 3,
	} {
		if got := CheckNetwork("a", had, SettingsOf(map[string][]byte{"init.yaml": []byte(initYAML)})); len(got) != want {
			t.Errorf("%s: got %+v", initYAML, got)
		}
	}
}

func TestAMemberThatJoinedAfterTheBackupMustBeProvedStoppedToo(t *testing.T) {
	live := []archive.Member{{Name: "cp-1", PeerURLs: member("1").PeerURLs}, {Name: "cp-2", PeerURLs: member("2").PeerURLs}}
	for name, status := range map[string]*Status{"live": {Members: live}, "resumed": {Restore: &Journal{Attempt: Attempt{Members: live}}}} {
		nodes := []Answer{{Node: controlPlane("1").Node, Status: status}}
		absent, peers := Absentees(&bootstrap.Plan{}, KnownMembers([]archive.Member{member("1")}, nodes), nodes)
		if diff := cmp.Diff([]Absent{{Name: "cp-2"}}, absent) + cmp.Diff([]string{"192.0.2.12:2380"}, peers); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestARestoreIsResumedOnlyOnceAControlPlaneIsStopping(t *testing.T) {
	attempt := Attempt{ID: "a", First: "cp-1", Source: Source{Survivor: "cp-1"}}
	nodes := []Answer{controlPlane("1"), controlPlane("2")}
	nodes[0].Status.Restore = &Journal{Attempt: attempt, Stage: Begun}
	for other, want := range map[*Journal]bool{
		nil: false, {Attempt: Attempt{ID: "earlier"}, Stage: Stopped}: false, {Attempt: attempt, Stage: Stopping}: true,
	} {
		nodes[1].Status.Restore = other
		if got := Resumed(attempt.Source, nodes); (got != nil) != want {
			t.Errorf("beside %+v, got %+v", other, got)
		}
	}
}

func TestNodesThatWereNotReachedAreNamed(t *testing.T) {
	worker := bootstrap.Node{Name: "w-1", VM: &bootstrap.VM{}, Pool: &bootstrap.Pool{Role: "worker"}}
	plan := &bootstrap.Plan{Nodes: []bootstrap.Node{controlPlane("1").Node, controlPlane("2").Node, worker}}
	objects := []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "cp-1"}}, {ObjectMeta: metav1.ObjectMeta{Name: "w-2"}}}
	expectFindings(t, "left out", NotLookedAt(plan, objects, []Answer{controlPlane("1")}), "not-checked w-2", "not-checked w-1")
}

func TestAServingRequestThatWaitsIsNamed(t *testing.T) {
	requests := make([]certificatesv1.CertificateSigningRequest, 3)
	requests[0].Name, requests[0].Spec.Username = "csr-1", "system:node:cp-1"
	requests[0].Spec.SignerName, requests[1].Spec.SignerName = certificatesv1.KubeletServingSignerName, certificatesv1.KubeletServingSignerName
	requests[1].Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateApproved}}
	if err := awaitingApproval(requests); err == nil || !strings.HasSuffix(err.Error(), "pending: csr-1 of system:node:cp-1") {
		t.Errorf("got %v", err)
	}
}
