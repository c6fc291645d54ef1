package fencing

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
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
