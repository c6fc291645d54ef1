package templates_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

func buildWithFile(t *testing.T, more string) (*templates.Set, error) {
	t.Helper()
	cluster := parse(t, "controlPlane: {endpoint: 192.0.2.100, files: [a]}\n"+more)
	cluster.Source.Files[cluster.Source.Path("a")] = []byte("text")
	return templates.Build(cluster)
}

func TestAVariableOrAPatchThatNamesTheFilesMarksItsPodAfterTheUsersPatches(t *testing.T) {
	set, err := buildWithFile(t, `clusterConfiguration: {scheduler: {extraEnvs: [{name: SSL_CERT_DIR, value: /etc/kubernetes/vsphere/files}]}}
patches:
  - target: {kind: Pod, name: etcd}
    patch: "[{op: add, path: /spec/containers/0/command/-, value: --client-crl-file=/etc/kubernetes/vsphere/files/a}]"
  - target: {kind: ClusterConfiguration}
    patch: "[{op: add, path: /apiServer, value: {extraVolumes: [{name: logs, hostPath: /logs, mountPath: /logs}]}}]"`)
	if err != nil {
		t.Fatal(err)
	}
	var patches []string
	for _, name := range slices.Sorted(maps.Keys(set.Pools["masters"].Files)) {
		if patch, ok := strings.CutPrefix(name, "patches/"); ok {
			patches = append(patches, patch)
		}
	}
	if got := strings.Join(patches, " "); got != "etcd100+json.yaml etcd_files+strategic.yaml kube-scheduler_files+strategic.yaml" {
		t.Errorf("the patch files are %s", got)
	}
	config := set.ClusterConfiguration
	if strings.Count(config, "name: kubeadm-vsphere-files") != 3 || !strings.Contains(config, "name: logs") {
		t.Errorf("a volume is missing:\n%s", config)
	}
}

func TestVolumesThatDoNotGoWithTheFiles(t *testing.T) {
	for volumes, want := range map[string]string{
		"[{name: mine, hostPath: /a, mountPath: /etc/kubernetes/vsphere/files/b}]": `the extraVolume "mine" is in the way`,
		"[{name: kubeadm-vsphere-files, hostPath: /a, mountPath: /a}]":             "is in the way",
		"{name: mine}": "extraVolumes",
	} {
		patch := fmt.Sprintf(`patches: [{target: {kind: ClusterConfiguration}, patch: "scheduler: {extraVolumes: %s}"}]`, volumes)
		if _, err := buildWithFile(t, patch); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("with %s the error is %v", volumes, err)
		}
	}
}
