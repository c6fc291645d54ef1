package migrate

import (
	"context"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

// The annotation has no version. Its value says who put the uninitialized taint on the Node.
const (
	releasedHandoverKey = "kubeadm-vsphere.dev/handover"
	releasedByMigrate   = "migrate"
	releasedByKubelet   = "kubelet"
)

func TestAReleasedHandoverIsNotRepeated(t *testing.T) {
	for _, owner := range []string{releasedByMigrate, releasedByKubelet} {
		c, server := twoNodes(t, func(cp *corev1.Node) { cp.Annotations[releasedHandoverKey] = owner })
		asked := standInForProvider(server)
		_, _, err := c.HandOver(t.Context(), read(t, c.Client).Nodes)
		must(t, err)
		if diff := cmp.Diff([]string{workerID}, *asked); diff != "" {
			t.Errorf("with %q on cp-1, the provider is asked about (-want +got):\n%s", owner, diff)
		}
	}
}

func TestAReleasedHandoverThatWasCutOffLiftsOnlyItsOwnTaint(t *testing.T) {
	for owner, taints := range map[string]string{
		releasedByMigrate: "dedicated",
		releasedByKubelet: "dedicated node.cloudprovider.kubernetes.io/uninitialized",
	} {
		c, _ := twoNodes(t, func(cp *corev1.Node) {
			cp.Annotations[releasedHandoverKey] = owner
			cp.Spec.Taints = append(cp.Spec.Taints, uninitialized)
		})
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		_, findings, err := c.HandOver(ctx, read(t, c.Client).Nodes)
		cancel()
		must(t, err)
		expectFindings(t, findings, "error node-uninitialized cp-1")
		expectNodes(t, c, controlPlaneID+" handed-over=false "+taints, " handed-over=false")
	}
}

func TestAHandoverIsWrittenAsReleased(t *testing.T) {
	running, server := twoNodes(t, nil)
	standInForProvider(server)
	waiting, _ := twoNodes(t, func(cp *corev1.Node) { cp.Spec.Taints = append(cp.Spec.Taints, uninitialized) })
	for owner, c := range map[string]Cluster{releasedByMigrate: running, releasedByKubelet: waiting} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		_, _, err := c.HandOver(ctx, read(t, c.Client).Nodes)
		cancel()
		must(t, err)
		if diff := cmp.Diff(map[string]string{releasedHandoverKey: owner}, read(t, c.Client).Nodes[0].Annotations); diff != "" {
			t.Errorf("the annotations of cp-1 (-want +got):\n%s", diff)
		}
	}
}
