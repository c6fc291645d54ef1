package joinconfig_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/joinconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/bundle"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func example(t testing.TB, name string) (*joinconfig.Config, *bundle.Bundle) {
	t.Helper()
	cluster, err := bootstrap.Load("../../../examples/" + name + "/cluster.yaml")
	must(t, err)
	topology, err := bootstrap.LoadTopology("../../../examples/"+name+"/topology.yaml", cluster)
	must(t, err)
	plan, _ := bootstrap.NewPlan(cluster, topology)
	built, err := bundle.Build(plan)
	must(t, err)
	return joinconfig.New(plan, built.Templates.Pools), built
}

func holding(objects ...*corev1.ConfigMap) (*kube.Client, *fake.Clientset) {
	standIn := fake.NewClientset()
	for _, object := range objects {
		_ = standIn.Tracker().Add(object)
	}
	return &kube.Client{Interface: standIn}, standIn
}

func TestEveryNodeGetsTheFilesThatTheBundleHas(t *testing.T) {
	for _, name := range []string{"minimal", "highly-available", "dual-stack", "two-vcenters"} {
		published, built := example(t, name)
		client, _ := holding()
		_, err := published.Publish(t.Context(), client, &change.Gate{})
		must(t, err)
		fetched, err := joinconfig.Fetch(t.Context(), client)
		must(t, err)
		plan, err := fetched.Plan()
		must(t, err)
		if len(plan.Nodes) != len(built.NodeNames()) {
			t.Errorf("%s: %d nodes, want %v", name, len(plan.Nodes), built.NodeNames())
		}
		for _, node := range plan.Nodes {
			got, err := fetched.Files(node)
			must(t, err)
			want, err := built.Node(node.Name)
			must(t, err)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("%s, %s:\n%s", name, node.Name, diff)
			}
		}
	}
}

func TestWithoutNodeSubnetsThoseInUseArePublished(t *testing.T) {
	published, _ := example(t, "dual-stack")
	if got := fmt.Sprint(published.Network.NodeSubnets); got != "[192.0.2.0/24 2001:db8::/64]" {
		t.Errorf("the subnets are %s", got)
	}
}

func TestPublishWritesOnlyWhatDiffers(t *testing.T) {
	published, _ := example(t, "minimal")
	client, standIn := holding()
	publish := func(when string, gate *change.Gate, wantChanged bool, wantCalls string) {
		t.Helper()
		standIn.ClearActions()
		changed, err := published.Publish(t.Context(), client, gate)
		must(t, err)
		var calls []string
		for _, action := range standIn.Actions() {
			calls = append(calls, action.GetVerb())
		}
		if changed != wantChanged || strings.Join(calls, " ") != wantCalls {
			t.Errorf("%s: changed is %v after the calls %v", when, changed, calls)
		}
	}
	publish("in a dry run", &change.Gate{DryRun: true}, true, "get")
	publish("at first", &change.Gate{}, true, "get create")
	publish("again", &change.Gate{}, false, "get")
	published.OpenJoin = true
	publish("after a change", &change.Gate{}, true, "get update")
}

func TestANewerFormatIsNeitherReadNorOverwritten(t *testing.T) {
	published, _ := example(t, "minimal")
	newer, err := published.ConfigMap()
	must(t, err)
	newer.Data["version"] = "2"
	client, _ := holding(newer)

	_, readErr := joinconfig.Fetch(t.Context(), client)
	_, writeErr := published.Publish(t.Context(), client, &change.Gate{})
	for _, err := range []error{readErr, writeErr} {
		if !strings.Contains(fmt.Sprint(err), "has format 2, and this kubeadm-vsphere reads up to 1") {
			t.Errorf("the error is %v", err)
		}
	}
}

func TestAMissingOrDamagedConfigSaysHowToPublishIt(t *testing.T) {
	client, _ := holding()
	_, err := joinconfig.Fetch(t.Context(), client)
	if !errors.Is(err, joinconfig.ErrUnpublished) || !strings.Contains(diag.Fix(err), "kubeadm-vsphere apply") {
		t.Errorf("without a join configuration: %v", err)
	}

	published, _ := example(t, "minimal")
	cut, err := published.ConfigMap()
	must(t, err)
	cut.BinaryData["roster.json.gz"] = cut.BinaryData["roster.json.gz"][:100]
	client, _ = holding(cut)
	if _, err := joinconfig.Fetch(t.Context(), client); !strings.Contains(fmt.Sprint(err), "is damaged") {
		t.Errorf("with half a join configuration: %v", err)
	}
	_, err = published.Publish(t.Context(), client, &change.Gate{})
	must(t, err)
	_, err = joinconfig.Fetch(t.Context(), client)
	must(t, err)
}

func TestFiveThousandNodesFitIntoOneConfigMap(t *testing.T) {
	published, _ := example(t, "dual-stack")
	random := rand.NewChaCha8([32]byte{})
	for range 5000 {
		var b [16 + 16 + 4 + 16]byte
		_, _ = random.Read(b[:])
		published.Members = append(published.Members, joinconfig.Member{
			UUID: fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:16]), Name: fmt.Sprintf("worker-%x.prod.example.com", b[16:32]),
			Pool: "workers", IPs: []netip.Addr{netip.AddrFrom4([4]byte(b[32:36])), netip.AddrFrom16([16]byte(b[36:]))},
		})
	}
	configMap, err := published.ConfigMap()
	must(t, err)
	if size := len(configMap.BinaryData["roster.json.gz"]); size > 1<<19 {
		t.Errorf("they take %d bytes, more than half of what a ConfigMap holds", size)
	}
}

func FuzzConfig(f *testing.F) {
	const member = `"members": [{"uuid": "42010203-0405-0607-0809-0a0b0c0d0e01", "name": "w-1", "pool": "w", "ips": ["192.0.2.21"]}]}`
	f.Add(`{"pools": [{"version": 1, "name": "w", "files": {"join.yaml": "name: <node-name>\n"}}], ` + member)
	f.Add(`{"pools": [{"version": 1, "name": "w", "files": {"join.yaml": "a", "../b": "c"}}], ` + member)
	f.Add(`{"pools": [], ` + member)
	f.Add(`null`)
	f.Fuzz(func(t *testing.T, text string) {
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		_, _ = packer.Write([]byte(text))
		must(t, packer.Close())
		client, _ := holding(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: "kubeadm-vsphere", Name: "join"},
			Data:       map[string]string{"version": "1"}, BinaryData: map[string][]byte{"roster.json.gz": packed.Bytes()},
		})
		decoded, err := joinconfig.Fetch(t.Context(), client)
		if err != nil {
			return
		}
		plan, err := decoded.Plan()
		if err != nil {
			return
		}
		for _, node := range plan.Nodes {
			files, _ := decoded.Files(node)
			for name := range files {
				if !filepath.IsLocal(name) {
					t.Errorf("the file %q is outside the node's folder", name)
				}
			}
		}
	})
}

func TestANodeLearnsWhetherTheClusterRunsTheCSIDriver(t *testing.T) {
	for name, want := range map[string]bool{"minimal": false, "highly-available": true} {
		published, _ := example(t, name)
		client, _ := holding()
		_, err := published.Publish(t.Context(), client, &change.Gate{})
		must(t, err)
		fetched, err := joinconfig.Fetch(t.Context(), client)
		must(t, err)
		plan, err := fetched.Plan()
		must(t, err)
		if got := plan.Cluster.CSI != nil; got != want {
			t.Errorf("%s: %t, want %t", name, got, want)
		}
	}
}
