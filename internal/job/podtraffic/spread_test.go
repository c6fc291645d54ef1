package podtraffic_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/podtraffic"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
)

func TestDNSPodsMoveOnlyIfAllAreOnOneNodeOfSeveral(t *testing.T) {
	first, second := dnsPod("a", "cp-1", "10.244.0.2", "True"), dnsPod("b", "cp-1", "10.244.0.3", "True")
	hung, alsoHung := dnsPod("c", "cp-1", "10.244.0.4", "False"), dnsPod("d", "cp-1", "10.244.0.5", "False")
	for _, c := range []struct {
		name           string
		objects, ready []string
		evictions      int
	}{
		{"together", append(slices.Clone(nodes), first, second), []string{"cp-1", "w-1"}, 1},
		{"together, and none is ready", append(slices.Clone(nodes), hung, alsoHung), []string{"cp-1", "w-1"}, 2},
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

func TestTheReadyDNSPodStaysAndNoneMovesBeforeKubeProxyRuns(t *testing.T) {
	proxy := func(node, ready string) string {
		return strings.Replace(dnsPod("proxy-"+node, node, "192.0.2.1", ready), "kube-dns", "kube-proxy", 1)
	}
	dns := []string{dnsPod("a", "cp-1", "10.244.0.2", "True"), dnsPod("b", "cp-1", "10.244.0.3", "False"), proxy("cp-1", "True")}
	for ready, want := range map[string]int{"True": 1, "False": 0} {
		server := apistandin.Start(t, slices.Concat(nodes, dns, []string{proxy("w-1", ready)})...)
		client, err := kube.ForConfig(server.Config)
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		err = podtraffic.Check{Client: client, Nodes: []string{"cp-1", "w-1"}}.SpreadDNS(ctx, &change.Gate{})
		cancel()
		writes := server.Writes()
		if len(writes) != want || want == 1 && !strings.HasSuffix(writes[0], "b/eviction") {
			t.Errorf("with a kube-proxy whose readiness is %s it has written %v, and ended with %v", ready, writes, err)
		}
	}
}
