package fencing

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
)

// fixedFinder stands in for vCenter.
type fixedFinder struct{ *bootstrap.Topology }

func (f fixedFinder) Find(context.Context, ...string) (*bootstrap.Topology, error) {
	return f.Topology, nil
}

func (s *scene) target() Target {
	return Target{Name: s.Name, Dump: s.Cluster, Finder: fixedFinder{s.Topology}, Gate: &change.Gate{DryRun: true}}
}

// forget deletes the Node, and leaves its entry in vsphere-nodes.
func (s *scene) forget() {
	s.deleteNode()
	s.Cluster.ConfigMaps = []corev1.ConfigMap{{
		ObjectMeta: metav1.ObjectMeta{Namespace: kube.Namespace, Name: kube.NodeIDsName}, Data: map[string]string{s.Name: s.Recorded},
	}}
}

func TestALeaseThatMovesIsNotStaleWhateverTheClocksSay(t *testing.T) {
	s := newScene(t)
	s.forget()
	s.deleteVM()
	target := s.target()
	target.Override.VMDeleted = true
	if _, err := target.Judge(t.Context(), JudgeRecovery); err != nil {
		t.Fatal(err)
	}
	s.lease().Spec.RenewTime.Time = s.lease().Spec.RenewTime.Add(10 * time.Second)
	if _, err := target.Judge(t.Context(), JudgeRecovery); !strings.Contains(fmt.Sprint(err), "since this command last looked") {
		t.Errorf("got %v", err)
	}
}

func TestANameThatPassesToAnotherVMIsRefused(t *testing.T) {
	s := newScene(t)
	s.forget()
	target := s.target()
	if _, err := target.Judge(t.Context(), JudgeRecovery); err != nil {
		t.Fatal(err)
	}
	s.Cluster.ConfigMaps[0].Data[s.Name], s.vm().UUID = "vsphere://"+otherUUID, otherUUID
	v, err := target.Judge(t.Context(), JudgeRecovery)
	if !strings.Contains(fmt.Sprint(err), "now stands for the VM "+otherUUID) || len(v.Actions) > 0 {
		t.Errorf("got %v, with the actions %v", err, v.Actions)
	}
}

// volumeLists counts the calls that list PersistentVolumes.
type volumeLists struct {
	next  http.RoundTripper
	count int
}

func (v *volumeLists) RoundTrip(request *http.Request) (*http.Response, error) {
	if strings.HasSuffix(request.URL.Path, "/persistentvolumes") {
		v.count++
	}
	return v.next.RoundTrip(request)
}

func TestAWaitListsTheVolumesOnlyAtItsStartAndItsEnd(t *testing.T) {
	config := rest.CopyConfig(apistandin.Start(t, "{apiVersion: v1, kind: PersistentVolume, metadata: {name: pv-db}}").Config)
	lists := &volumeLists{}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		lists.next = next
		return lists
	})
	client, err := kube.ForConfig(config)
	if err != nil {
		t.Fatal(err)
	}
	target := Target{Name: "w-1", Client: client, Gate: &change.Gate{}}
	var counts []int
	look := func() ([]string, error) {
		cluster, err := target.readNode(t.Context())
		if err != nil || len(cluster.Volumes) != 1 {
			t.Fatalf("got %v, %v", cluster, err)
		}
		counts = append(counts, lists.count)
		if len(counts) < 3 {
			return []string{"pv-db"}, nil
		}
		return nil, nil
	}
	if err := target.Await(t.Context(), look); err != nil {
		t.Fatal(err)
	}
	_, _ = look()
	if got := fmt.Sprint(counts); got != "[1 1 1 2 3]" {
		t.Errorf("the lists after each look, the last of which follows the wait: %s", got)
	}
}
