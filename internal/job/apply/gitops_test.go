//go:build realbin

package apply_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/apply"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

const handedOver = "its fields are left to the GitOps agent\n"

// removable gives the provider variables, and an object with no status a key.
const removable = `
httpProxy: {url: "http://proxy.example:3128", noProxy: [127.0.0.1]}
patches: [{target: {name: vsphere-cloud-config}, patch: '[{op: add, path: /data/note, value: old}]'}]
`

func (s *site) renderAddons(keys string) []byte {
	s.configure(keys)
	out := filepath.Join(s.TempDir(), "bundle")
	if exit, stdout, stderr := s.command("", "render", "--out", out); exit != 0 {
		s.Fatalf("render: %s%s", stdout, stderr)
	}
	text, err := os.ReadFile(filepath.Join(out, "addons.yaml"))
	s.must(err)
	return text
}

// sync stands in for Flux: a server-side apply under its name, with its label.
func (s *site) sync(keys string) {
	objects, err := manifest.Parse("addons.yaml", s.renderAddons("gitOps: true\n"+keys))
	s.must(err)
	for _, object := range objects {
		labels := object.GetLabels()
		labels["kustomize.toolkit.fluxcd.io/name"] = "addons"
		object.SetLabels(labels)
	}
	text, err := manifest.Encode(objects...)
	s.must(err)
	s.kubectl(string(text), "apply", "--server-side", "--force-conflicts", "--field-manager=kustomize-controller", "-f", "-")
}

func (s *site) wantRemovable(want bool) {
	s.Helper()
	variables := s.get(providerSet, "{.spec.template.spec.containers[0].env[*].name}")
	s.wantText(variables, "KUBERNETES_SERVICE_HOST")
	equal(s, strings.Contains(variables, "HTTPS_PROXY"), want)
	equal(s, s.get("ConfigMap kube-system/vsphere-cloud-config", "{.data.note}") != "", want)
}

func TestGitCanRemoveWhatThisToolInstalled(t *testing.T) {
	t.Run("after init, with no apply in between", func(t *testing.T) {
		s := newSite(t)
		addons := s.renderAddons("gitOps: true\n" + removable)
		s.apply("--secrets-only")
		cluster, err := bootstrap.Load(filepath.Join(s.dir, "cluster.yaml"))
		s.must(err)
		difference, err := apply.Compare(t.Context(), s.client, apply.Request{Plan: &bootstrap.Plan{Cluster: cluster}, Addons: addons})
		s.must(err)
		s.must(difference.Make(t.Context(), &change.Gate{}))

		s.sync(removable)
		s.wantRemovable(true)
		s.sync("")
		s.wantRemovable(false)
		equal(t, s.apply().diff(providerSet), "no change to "+providerSet)
	})
	t.Run("when gitOps is turned on before the agent runs", func(t *testing.T) {
		s := newSite(t)
		s.configure(removable)
		s.apply()
		// This manager is no agent: it applies one field.
		s.kubectl(`---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: vsphere-cloud-controller-manager, namespace: kube-system},
  spec: {minReadySeconds: 1}}`, "apply", "--server-side", "--field-manager=a-script", "-f", "-")
		s.configure("gitOps: true\n" + removable)
		equal(t, s.apply().diff(providerSet), handedOver)
		equal(t, s.apply().steps(), nil)
		s.wantRemovable(true)

		s.sync(removable)
		s.sync("")
		s.wantRemovable(false)
	})
	t.Run("when the agent has tried already", func(t *testing.T) {
		s := newSite(t)
		s.configure(removable)
		s.apply()
		s.sync(removable)
		s.sync("")
		s.wantRemovable(true)

		s.wantText(s.apply().diff(providerSet), "left to the GitOps agent", "- name: HTTPS_PROXY")
		s.wantRemovable(false)
		equal(t, s.apply().steps(), nil)
	})
}
