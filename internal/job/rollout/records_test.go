package rollout

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
)

func kubeadmRecord(settings string) string {
	return `{apiVersion: v1, kind: ConfigMap, metadata: {name: kubelet-config, namespace: kube-system}, data: {kubelet: "` + settings + `"}}`
}

func poolsRecord(pools string) string {
	return `{apiVersion: v1, kind: ConfigMap, metadata: {name: kubelet-pools, namespace: kubeadm-vsphere},
  data: {version: "1", pools: "` + pools + `"}}`
}

func workerIn(zone, name string) string {
	return `{apiVersion: v1, kind: Node, status: {conditions: [{type: Ready, status: "True"}]}, metadata: {name: ` + name + `,
  labels: {kubeadm-vsphere.dev/pool: w, topology.kubernetes.io/zone: ` + zone + `},
  annotations: {kubeadm-vsphere.dev/kubelet-status: '{"version":1,"state":"unassigned"}'}}}`
}

// onStandIn returns a rollout of the workers' pool on a stand-in API server, where no agent runs.
func onStandIn(t *testing.T, options Options, objects ...string) (Rollout, *apistandin.Server) {
	server := apistandin.Start(t, append(objects, kubeadmRecord("maxPods: 150"), poolsRecord("cp: first"))...)
	client, err := kube.ForConfig(server.Config)
	must(t, err)
	options.Pool = "w"
	return Rollout{Target: target(t, clusterFile("maxPods: 160", ""), options), Client: client, Gate: &change.Gate{}}, server
}

func TestTheRecordsKeepWhatAnotherWriterChangedMeanwhile(t *testing.T) {
	r, server := onStandIn(t, Options{})
	beforeTheWrite := func(object string) {
		var once sync.Once
		r.Gate.Before = func(string) error {
			once.Do(func() { server.Put(t, object) })
			return nil
		}
	}
	beforeTheWrite(poolsRecord("cp: second"))
	_, err := r.recordCurrent(t.Context())
	must(t, err)
	current, err := readCurrent(t.Context(), r.Client)
	must(t, err)
	expect(t, "kubelet-pools", fmt.Sprint(current), "map[cp:second w:kubelet-w-3f66e8889cc50fb2]")

	beforeTheWrite(kubeadmRecord("{maxPods: 150, clusterDomain: theirs}"))
	expectError(t, r.recordForKubeadm(t.Context(), allowed), "it has changed since it was read")
	must(t, r.recordForKubeadm(t.Context(), allowed))
	configMap, _, err := r.Client.GetConfigMap(t.Context(), "kube-system", "kubelet-config")
	must(t, err)
	expect(t, "kubelet-config", configMap.Data["kubelet"],
		"apiVersion: kubelet.config.k8s.io/v1beta1\nclusterDomain: theirs\nkind: KubeletConfiguration\nmaxPods: 160\n")
}

func TestAPoolIsChangedZoneByZone(t *testing.T) {
	r, _ := onStandIn(t, Options{MaxUnavailable: 2},
		workerIn("b", "w-1"), workerIn("a", "w-2"), workerIn("b", "w-3"), workerIn("a", "w-4"), workerIn("a", "w-5"))
	plan, err := r.Plan(t.Context(), nil)
	must(t, err)
	expect(t, "steps", fmt.Sprint(plan.Steps), "[[w-2] [w-4 w-5] [w-1 w-3]]")
}

func TestAPodThatNothingWouldReplaceStopsTheDrainBeforeTheCordon(t *testing.T) {
	r, server := onStandIn(t, Options{Drain: true}, workerIn("a", "w-1"),
		"{apiVersion: v1, kind: Pod, metadata: {name: alone}, spec: {nodeName: w-1}}")
	plan, err := r.Plan(t.Context(), nil)
	must(t, err)
	err = r.runStep(t.Context(), plan, []string{"w-1"})
	expectError(t, err, "default/alone")
	expect(t, "the fix", strings.HasPrefix(diag.Fix(err), "delete those pods first"), true)
	expect(t, "writes", len(server.Writes()), 0)
}
