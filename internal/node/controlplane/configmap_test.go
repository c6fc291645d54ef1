package controlplane

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
)

// holding returns a client of a stand-in API server that has what the edit replaces.
func holding(t *testing.T, edit ConfigMapEdit) *kube.Client {
	const configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: kube-system}, data: {%s: %q}}"
	client, err := kube.ForConfig(apistandin.Start(t, fmt.Sprintf(configMap, edit.Name, edit.Key, edit.Old)).Config)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestAnEditOfAConfigMapNeverOverwritesAnother(t *testing.T) {
	edit := KubeletConfigEdit([]byte("maxPods: 7\n"), []byte("maxPods: 8\n"))
	client := holding(t, edit)
	if err := edit.Write(t.Context(), client, &change.Gate{}); err != nil {
		t.Fatal(err)
	}
	deleted := ConfigMapEdit{Name: "kubeadm-config", Key: "ClusterConfiguration", New: []byte("clusterName: lab\n")}
	for _, stale := range []ConfigMapEdit{edit, deleted} {
		if err := stale.Write(t.Context(), client, &change.Gate{}); !errors.Is(err, errChangedMeanwhile) {
			t.Errorf("%s: got %v", stale.Name, err)
		}
	}
}

func TestAnEditNamesItsSettingsAndNoPartOfAValue(t *testing.T) {
	const config = `clusterName: lab
apiServer:
  extraEnvs:
  - name: KMS_LOGIN
    value: |
      admin:%[1]s
      %[1]s: x
      name: %[1]s
  extraArgs:
  - {name: %[2]s, value: %[1]s}
`
	edit := ConfigMapEdit{
		Name: "kubeadm-config", Key: "ClusterConfiguration",
		Old: fmt.Appendf(nil, config, "hunter2", "cloud-config"), New: fmt.Appendf(nil, config, "hunter3", "v"),
	}
	var report strings.Builder
	if err := edit.Write(t.Context(), holding(t, edit), &change.Gate{DryRun: true, Report: &report}); err != nil {
		t.Fatal(err)
	}
	const want = "would edit ConfigMap kube-system/kubeadm-config " +
		"(apiServer.extraArgs.cloud-config, apiServer.extraArgs.v, apiServer.extraEnvs.KMS_LOGIN)\n"
	if report.String() != want {
		t.Errorf("got  %q\nwant %q", &report, want)
	}
}
