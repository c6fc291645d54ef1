package templates_test

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

func withKubelet(version, cluster, pool string) string {
	return fmt.Sprintf("kubernetesVersion: %s\nkubelet: {%s}\npools: [{name: workers, vms: [w-*], kubelet: {%s}}]\n", version, cluster, pool)
}

func TestTheDropInSpellsOutAnEmptyListOrMap(t *testing.T) {
	const none = `{"evictionHard":{"imagefs.available":null,"imagefs.inodesFree":null,"memory.available":null,` +
		`"nodefs.available":null,"nodefs.inodesFree":null}}`
	for _, c := range []struct{ version, cluster, pool, want string }{
		{"v1.34.3", "evictionHard: {}", "", none},
		{"v1.34.3", "", "evictionHard: {}", none},
		{"v1.31.4", "evictionHard: {}", "", strings.ReplaceAll(none, "null", `"0%"`)},
		{"v1.34.3", "evictionHard: {}", "evictionHard: {memory.available: 1Gi}",
			strings.Replace(none, `memory.available":null`, `memory.available":"1Gi"`, 1)},
		{"v1.34.3", "evictionHard: {pid.available: 5%}", "evictionHard: {}", strings.Replace(none, "}}", `,"pid.available":null}}`, 1)},
		{"v1.34.3", "", "evictionHard: {nodefs.available: null}", `{"evictionHard":{"nodefs.available":null}}`},
		{"v1.34.3", "evictionHard: {nodefs.available: null}", "", `{}`},
		{"v1.34.3", "evictionHard: {}, mergeDefaultEvictionSettings: true", "", `{}`},
		{"v1.34.3", "kubeReserved: {cpu: 1}", "kubeReserved: {}", `{"kubeReserved":{"cpu":null}}`},
		{"v1.34.3", "authorization: {mode: Webhook}", "authorization: {}", `{"authorization":{}}`},
		{"v1.31.4", "enforceNodeAllocatable: []", "", `{"enforceNodeAllocatable":[]}`},
		{"v1.34.3", "enforceNodeAllocatable: []", "enforceNodeAllocatable: [pods]", `{"enforceNodeAllocatable":["pods"]}`},
		{"v1.34.3", "allowedUnsafeSysctls: [net.*]", "allowedUnsafeSysctls: []", `{"allowedUnsafeSysctls":[]}`},
	} {
		dropIn := build(t, withKubelet(c.version, c.cluster, c.pool)).Pools["workers"].Files[templates.DropInFile]
		_, body, _ := strings.Cut(dropIn, "kind: KubeletConfiguration\n")
		if body == "" {
			body = "{}"
		}
		if got, err := yaml.YAMLToJSON([]byte(body)); err != nil || string(got) != c.want {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}

func TestAnEmptyMapThatCannotReachAnOldKubeletIsRefused(t *testing.T) {
	_, err := templates.Build(parse(t, withKubelet("v1.31.4", "kubeReserved: {cpu: 1}", "kubeReserved: {}")))
	wantAll(t, fmt.Sprint(err), "pools[0].kubelet.kubeReserved", "would have no effect")
}
