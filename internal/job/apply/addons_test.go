//go:build realbin

package apply_test

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/apply"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

const shop = `
{apiVersion: example.com/v1, kind: Widget, metadata: {name: first, namespace: shop}, spec: {size: 1}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: no-namespace}, data: {a: b}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: coredns, namespace: kube-system}, data: {Corefile: amended}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: remade, namespace: shop}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: stock, namespace: shop}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

func TestAddonsFollowClusterYAML(t *testing.T) {
	s := newSite(t)
	s.step("nothing is written in a dry run, or without a yes", func(s *site) {
		before := s.writes()
		r := s.apply("--dry-run")
		if r.Changed || !slices.Contains(r.steps(), "create "+providerSet) {
			s.Errorf("a dry run gave %+v", r)
		}
		exit, stdout, stderr := s.command("n\n", "apply")
		equal(s, exit, 3)
		s.wantText(stdout, "create  "+providerSet, "+user for 127.0.0.1=k8s@vsphere.local")
		s.wantText(stderr, "[y/N]", "nothing was changed")
		equal(s, s.writes(), before)
		s.fails(2, "pass --yes")
	})
	s.step("a phase that has not compared does not call the cluster up to date", func(s *site) {
		exit, stdout, _ := s.command("", "apply", "phase", "build")
		equal(s, exit, 0)
		equal(s, stdout, "")
	})
	s.step("the second run finds nothing to do", func(s *site) {
		steps := s.apply().steps()
		if secret := slices.Index(steps, "create "+providerLogin); secret < 0 || secret > slices.Index(steps, "create "+providerSet) {
			s.Errorf("the Secret does not come before the pods that read it: %q", steps)
		}
		before := s.writes()
		if r := s.apply(); r.Changed || len(r.Changes) > 0 {
			s.Errorf("got %+v", r)
		}
		equal(s, s.writes(), before)
	})
	s.step("an edit by hand is shown and undone", func(s *site) {
		s.kubectl("", "-n", "kube-system", "patch", "daemonset", addons.ProviderName, "-p",
			`{"spec":{"template":{"spec":{"dnsPolicy":"ClusterFirstWithHostNet"}}}}`)
		s.kubectl("", "-n", "kube-system", "patch", "configmap", "vsphere-cloud-config", "-p",
			`{"data":{"vsphere.conf":"global:\n  password: `+oldPassword+`\n"}}`)
		r := s.apply()
		s.wantText(r.diff(providerSet), "-      dnsPolicy: ClusterFirstWithHostNet\n+      dnsPolicy: Default\n")
		s.wantText(r.diff("ConfigMap kube-system/vsphere-cloud-config"), "password: [redacted]")
		equal(s, s.get(providerSet, "{.spec.template.spec.dnsPolicy}"), "Default")
	})
	s.step("manifests go in whatever their order", func(s *site) {
		s.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: coredns, namespace: kube-system}, data: {Corefile: original}}")
		s.write("shop.yaml", "---"+shop)
		s.configure("manifests: [shop.yaml]")
		equal(s, s.apply().steps(), []string{
			"create Namespace shop", "create CustomResourceDefinition widgets.example.com", "update ConfigMap kube-system/coredns",
			"create ConfigMap shop/remade",
			"create ConfigMap default/no-namespace", "create PersistentVolumeClaim shop/stock", "create Widget shop/first",
		})
		equal(s, s.apply().steps(), nil)
	})
	s.step("only what it created goes, and nothing that holds data", func(s *site) {
		s.kubectl("", "-n", "shop", "delete", "configmap", "remade")
		s.kubectl("", "-n", "shop", "create", "configmap", "remade")
		s.configure("")
		r := s.apply()
		equal(s, r.steps(), []string{"delete Widget shop/first", "delete ConfigMap default/no-namespace"})
		s.wantText(r.finding("object-kept"), "Namespace shop", "PersistentVolumeClaim shop/stock", "CustomResourceDefinition widgets.example.com")
		equal(s, s.has("ConfigMap default/no-namespace"), false)
		equal(s, s.get("Namespace shop", "{.status.phase}"), "Active")
		equal(s, s.apply().finding("object-kept"), "")
	})
	s.step("an object that the API server rejects stops all of them", func(s *site) {
		s.configure("{manifests: [bad.yaml], recoverWatch: true}")
		s.write("bad.yaml", "---\n{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {ports: [{port: 70000}]}}")
		s.fails(2, "the API server rejects Service shop/web", "--yes")
		s.write("bad.yaml", "---\n{apiVersion: example.org/v1, kind: Gadget, metadata: {name: one}}")
		s.fails(2, "the cluster has no kind Gadget", "--yes")
	})
	s.step("with gitOps the addons are neither changed nor pruned", func(s *site) {
		s.configure("recoverWatch: true")
		s.apply()
		s.configure("{gitOps: true, csi: {clusterID: prod}}")
		r := s.apply()
		r.Changes = slices.DeleteFunc(r.Changes, func(c phases.ClusterChange) bool { return c.Diff == handedOver })
		equal(s, r.steps(), []string{"create Namespace vmware-system-csi", "create " + csiLogin, "update ConfigMap kubeadm-vsphere/join"})
		s.fails(2, "with gitOps they belong to git", "--adopt")
	})
	s.step("a StorageClass is replaced to change its parameters", func(s *site) {
		s.configure("csi: {clusterID: prod, storageClasses: [{name: standard}]}")
		s.apply()
		s.configure("csi: {clusterID: prod, storageClasses: [{name: standard, fsType: xfs}]}")
		equal(s, s.apply().steps(), []string{"replace StorageClass standard"})
		s.wantText(s.get("StorageClass standard", "{.parameters}"), "xfs")
	})
	s.step("the CSI driver keeps its cluster ID, and stays while it has volumes", func(s *site) {
		s.configure("csi: {clusterID: other}")
		s.refused("csi-identity-changed", `set csi.clusterID: "prod"`)
		s.configure("csi: {}")
		s.refused("csi-identity-changed", `set csi.clusterID: "prod"`, "--secrets-only")
		s.create(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: data},
  spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, csi: {driver: csi.vsphere.vmware.com, volumeHandle: disk-1}}}`)
		s.configure("")
		s.refused("csi-in-use", "1 volume: data")
		steps := s.apply("--ignore-checks", "csi-in-use").steps()
		if !slices.Contains(steps, "delete "+csiLogin) || s.has(csiDeployment) {
			s.Errorf("the driver or its login stayed: %q", steps)
		}
	})
}

func TestRefusals(t *testing.T) {
	s := newSite(t)
	s.step("another cluster", func(s *site) {
		s.configure("name: staging")
		s.refused("wrong-cluster", "serves the cluster prod")
		s.refused("wrong-cluster", "serves the cluster prod", "--secrets-only")
		s.configure("controlPlane: {endpoint: 192.0.2.101}")
		s.refused("wrong-cluster", "endpoint is 192.0.2.100")
		s.configure(`pools: [{name: cp, role: control-plane, vms: [w-2]}]`)
		s.refused("wrong-cluster", "no Node that runs on a VM of cluster.yaml")
		s.configure("")
		s.kubectl("", "-n", "kube-system", "delete", "configmap", "kubeadm-config")
		s.refused("wrong-cluster", "kubeadm did not make it")
	})
	s.step("a cluster with kubeadm's defaults is known by its VMs alone", func(s *site) {
		s.setKubeadmConfig("kubernetes", "")
		s.refused("wrong-cluster", "shows no sign", "--secrets-only")
		s.apply("--dry-run")
		s.setKubeadmConfig("prod", "192.0.2.100:6443")
	})
	s.step("an endpoint is the same however it is spelt", func(s *site) {
		s.setKubeadmConfig("prod", "2001:0DB8:0::0100")
		s.configure(`controlPlane: {endpoint: "[2001:db8::100]:6443"}`)
		s.apply("--dry-run", "--secrets-only")
		s.setKubeadmConfig("prod", "192.0.2.100:6443")
	})
	staticPod := func(component, image, flag string) string {
		return `{apiVersion: v1, kind: Pod, metadata: {name: old, namespace: kube-system, labels: {component: ` + component + `}},
  spec: {nodeName: cp-2, containers: [{name: main, image: "` + image + `", command: [` + component + `, ` + flag + `]}]}}`
	}
	s.step("addons newer than any control plane", func(s *site) {
		s.configure("kubernetesVersion: v1.35.0")
		s.refused("version-skew", "are those for v1.35.0")
		s.configure("")
		s.create(staticPod("kube-apiserver", "registry.k8s.io/kube-apiserver:v1.33.4", "--v=2"))
		s.refused("version-skew", "cp-2 runs the API server of v1.33.4")
		s.kubectl("", "-n", "kube-system", "delete", "pod", "old", "--force")
	})
	s.step("the in-tree provider", func(s *site) {
		s.create(staticPod("kube-controller-manager", "registry.k8s.io/kube-controller-manager:v1.29.4", "--cloud-provider=vsphere"))
		s.refused("in-tree-provider", "migrate")
		s.kubectl("", "-n", "kube-system", "delete", "pod", "old", "--force")
	})
	s.step("an earlier release", func(s *site) {
		s.apply()
		s.configure("kubernetesVersion: v1.33.4")
		s.refused("addon-downgrade", "runs v1.34.0, and would go back to v1.33.1")
		s.configure("")
	})
	s.step("the record of a later release", func(s *site) {
		s.kubectl("", "-n", "kubeadm-vsphere", "annotate", "--overwrite", "configmap", "installed", "kubeadm-vsphere.dev/format=2")
		s.fails(3, "has format 2, and this kubeadm-vsphere reads up to 1: use the release that wrote it", "--yes")
	})
}

// request is what the command would ask for.
func (s *site) request() apply.Request {
	discovery := &phases.DiscoverRun{Options: phases.Options{Config: filepath.Join(s.dir, "cluster.yaml")}}
	s.must(phases.Discover().Run(s.Context(), discovery, nil))
	plan := discovery.Plan
	built, err := addons.Build(plan)
	s.must(err)
	secrets, err := addons.Secrets(plan.Cluster, []bootstrap.Account{s.vcenter.Account()})
	s.must(err)
	return apply.Request{Plan: plan, Addons: built.YAML, Secrets: secrets, Nodes: true}
}

// cutOff runs a request, and stops it at the step after the first whose name starts with last.
func (s *site) cutOff(request apply.Request, last string) {
	s.Helper()
	interrupted, seen := errors.New("interrupted"), false
	gate := &change.Gate{Before: func(step string) error {
		if seen {
			return interrupted
		}
		seen = strings.HasPrefix(step, last)
		return nil
	}}
	difference, err := apply.Compare(s.Context(), s.client, request)
	s.must(err)
	if err := difference.Make(s.Context(), gate); !errors.Is(err, interrupted) {
		s.Fatalf("the run was not cut off after %q: %v", last, err)
	}
}

func TestRunsThatAreCutOffOrOverlap(t *testing.T) {
	s := newSite(t)
	s.step("what a broken run created is pruned later", func(s *site) {
		s.write("extra.yaml", "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: extra, namespace: default}}")
		s.configure("manifests: [extra.yaml]")
		request := s.request()
		for _, last := range []string{"create Namespace", "note what is installed", "create ConfigMap default/extra"} {
			s.cutOff(request, last)
		}
		s.configure("")
		if steps := s.apply().steps(); !slices.Contains(steps, "delete ConfigMap default/extra") {
			s.Errorf("got %q", steps)
		}
		equal(s, s.apply().steps(), nil)
	})
	s.step("a restart that was owed is made up for", func(s *site) {
		s.vcenter.SetPassword(s.vcenter.Account().User, newPassword)
		s.setPassword(newPassword)
		s.cutOff(s.request(), "update "+providerLogin)
		equal(s, s.apply("--secrets-only").steps(), []string{"restart " + providerSet})
		equal(s, s.apply("--secrets-only").steps(), nil)
	})
	s.step("a run stops once another has begun", func(s *site) {
		s.configure("recoverWatch: true")
		request := s.request()
		stale, err := apply.Compare(s.Context(), s.client, request)
		s.must(err)
		overtaken := false
		gate := &change.Gate{Before: func(step string) error {
			if strings.HasPrefix(step, "create") && !overtaken {
				overtaken = true
				s.apply()
			}
			return nil
		}}
		first, err := apply.Compare(s.Context(), s.client, request)
		s.must(err)
		for _, err := range []error{first.Make(s.Context(), gate), stale.Make(s.Context(), &change.Gate{})} {
			if err == nil || !strings.Contains(err.Error(), "another run") {
				s.Errorf("got %v, want word of another run", err)
			}
		}
	})
}
