package podtraffic_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/podtraffic"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
)

func TestOneDNSPodMovesOnlyIfAllAreOnOneNodeOfSeveral(t *testing.T) {
	first, second := dnsPod("a", "cp-1", "10.244.0.2", "True"), dnsPod("b", "cp-1", "10.244.0.3", "True")
	for _, c := range []struct {
		name           string
		objects, ready []string
		evictions      int
	}{
		{"together", append(slices.Clone(nodes), first, second), []string{"cp-1", "w-1"}, 1},
		{"apart", spread, []string{"cp-1", "w-1"}, 0},
		{"nowhere to go", append(slices.Clone(nodes), first, second), []string{"cp-1"}, 0},
		{"the only pod", append(slices.Clone(nodes), first), []string{"cp-1", "w-1"}, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := apistandin.Start(t, c.objects...)
			client, err := kube.ForConfig(server.Config)
			if err != nil {
				t.Fatal(err)
			}
			// The stand-in replaces no pod, so the wait for one must be cut off.
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
			defer cancel()
			err = podtraffic.Check{Client: client, Nodes: c.ready}.SpreadDNS(ctx, &change.Gate{})
			if writes := server.Writes(); len(writes) != c.evictions || (err != nil) != (c.evictions > 0) {
				t.Errorf("it has written %v, and ended with %v", writes, err)
			}
		})
	}
}
