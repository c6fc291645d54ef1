//go:build realbin

package apply_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
)

// byHand has a provider under another name, with a login in its ConfigMap, and a driver under the built-in names.
const byHand = `
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cpi
  namespace: kube-system
  annotations: {meta.helm.sh/release-name: cpi, meta.helm.sh/release-namespace: kube-system}
spec:
  selector: {matchLabels: {app: cpi}}
  template:
    metadata: {labels: {app: cpi}}
    spec:
      serviceAccountName: cloud-controller-manager
      containers:
        - name: cpi
          image: mirror.example/cloud-provider-vsphere:v1.33.0
          args: [--cloud-config=/etc/cloud/vsphere.conf]
          volumeMounts: [{name: config, mountPath: /etc/cloud}]
      volumes: [{name: config, configMap: {name: vsphere-cloud-config}}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: vsphere-cloud-config, namespace: kube-system}
data:
  vsphere.conf: |
    global: {secretName: old-login, secretNamespace: kube-system}
    vcenter:
      one:
        server: 127.0.0.1
        password:
          ` + oldPassword + `
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: wide-rights}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: cloud-controller-manager, namespace: kube-system}]
---
{apiVersion: v1, kind: Namespace, metadata: {name: vmware-system-csi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: vsphere-csi-controller, namespace: vmware-system-csi}
spec:
  selector: {matchLabels: {component: controller}}
  template:
    metadata: {labels: {component: controller}}
    spec:
      containers:
        - {name: driver, image: "registry.k8s.io/csi-vsphere/driver:v3.5.1", volumeMounts: [{name: config, mountPath: /etc/cloud}]}
      volumes: [{name: config, secret: {secretName: vsphere-config-secret}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: vsphere-csi-node-windows, namespace: vmware-system-csi}
spec:
  selector: {matchLabels: {component: windows}}
  template:
    metadata: {labels: {component: windows}}
    spec:
      nodeSelector: {kubernetes.io/os: windows}
      containers: [{name: vsphere-csi-node, image: "registry.k8s.io/csi-vsphere/driver:v3.5.1"}]
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: vsphere-csi-cluster-id, namespace: vmware-system-csi},
  immutable: true, data: {clusterID: made-up}}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: standard}, provisioner: csi.vsphere.vmware.com, reclaimPolicy: Retain}
`

func driverSecret(more string) string {
	return `{apiVersion: v1, kind: Secret, metadata: {name: vsphere-config-secret, namespace: vmware-system-csi},
  stringData: {csi-vsphere.conf: "[VirtualCenter \"127.0.0.1\"]\nuser = old@vsphere.local\npassword = ` + oldPassword + `\n` + more + `"}}`
}

func TestAdoption(t *testing.T) {
	s := newSite(t)
	s.create(byHand + "---\n" + driverSecret(""))

	s.step("it must be asked for", func(s *site) {
		s.refused("addon-not-ours", "--adopt")
		s.refused("addon-not-ours", "take it over first", "--secrets-only")
	})
	s.step("it never goes back to an earlier release", func(s *site) {
		setImage := func(tag string) {
			s.kubectl("", "-n", "kube-system", "set", "image", "daemonset/cpi", "cpi=mirror.example/cloud-provider-vsphere:"+tag)
		}
		setImage("v1.35.1")
		s.refused("addon-downgrade", "would go back to v1.34.0", "--adopt")
		setImage("latest")
		s.refused("addon-downgrade", "the tags do not tell", "--adopt")
		setImage("v1.33.0")
	})
	s.step("it leaves what an agent would bring back", func(s *site) {
		s.kubectl("", "-n", "kube-system", "label", "daemonset", "cpi", "helm.toolkit.fluxcd.io/name=cpi")
		s.refused("addon-not-ours", "GitOps agent", "--adopt")
		s.kubectl("", "-n", "kube-system", "label", "daemonset", "cpi", "helm.toolkit.fluxcd.io/name-")
	})
	s.step("it leaves a provider that serves NSX", func(s *site) {
		s.create(strings.Replace(byHand, "    vcenter:\n", "    route: {routerPath: /infra/tier-1s/k8s}\n    vcenter:\n", 1))
		s.refused("addon-not-ours", "NSX load balancers or routes", "--adopt")
		s.create(byHand)
	})
	s.step("it warns of a provider whose configuration it cannot read", func(s *site) {
		s.kubectl("", "-n", "kube-system", "delete", "configmap", "vsphere-cloud-config")
		s.wantText(s.apply("--adopt", "--dry-run").finding("not-checked"), "DaemonSet kube-system/cpi", "NSX")
		s.create(byHand)
	})
	s.step("it does not begin while a dead node would hold it up", func(s *site) {
		s.create(`{apiVersion: v1, kind: Pod, metadata: {name: cpi-1, namespace: kube-system, labels: {app: cpi}},
  spec: {nodeName: w-1, containers: [{name: main, image: pause}]}}`)
		s.kubectl("", "patch", "node", "w-1", "--subresource=status", "-p", `{"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}`)
		s.refused("addon-not-ours", "has a pod on w-1", "--adopt")
		s.kubectl("", "taint", "node", "w-1", "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute")
		s.apply("--adopt", "--dry-run")
	})
	s.step("it gives no right to replace other objects", func(s *site) {
		const web = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: default},
  spec: {selector: {matchLabels: {app: old}},
    template: {metadata: {labels: {app: old}}, spec: {containers: [{name: main, image: pause}]}}}}`
		s.create(web)
		defer s.kubectl("", "delete", "deployment", "web")
		s.write("web.yaml", "---\n"+strings.ReplaceAll(web, "old", "new"))
		s.configure("manifests: [web.yaml]")
		s.fails(2, "the API server rejects Deployment default/web", "--adopt", "--dry-run")
	})
	s.step("the driver's cluster ID and topology keys stay as they are", func(s *site) {
		s.configure("csi: {clusterID: made-up}")
		s.refused("csi-identity-changed", "csi.clusterIDInConfigMap: true", "--adopt")
		s.configure("csi: {clusterID: made-up, clusterIDInConfigMap: true}")
		s.create(driverSecret(`[Labels]\nregion = r\nzone = z\n`))
		s.refused("csi-identity-changed",
			"from failure-domain.beta.kubernetes.io/region, failure-domain.beta.kubernetes.io/zone to none", "--adopt")
		s.create(driverSecret(""))
	})
	s.step("the old workloads are gone before the new ones exist", func(s *site) {
		s.configure("csi: {clusterID: made-up, clusterIDInConfigMap: true, storageClasses: [{name: standard}]}")
		ctx, stop := context.WithCancel(s.Context())
		var collector sync.WaitGroup
		collector.Go(func() { wait.UntilWithContext(ctx, s.collectSlowly(), 200*time.Millisecond) })
		defer collector.Wait()
		defer stop()

		r := s.apply("--adopt")
		for _, step := range []string{
			"delete DaemonSet kube-system/cpi", "delete " + csiDeployment, "create " + csiDeployment,
			"adopt ConfigMap kube-system/vsphere-cloud-config", "replace StorageClass standard",
		} {
			if !slices.Contains(r.steps(), step) {
				s.Errorf("no step %q in %q", step, r.steps())
			}
		}
		s.wantText(r.diff(csiLogin), "-user for 127.0.0.1=old@vsphere.local\n+user for 127.0.0.1=k8s@vsphere.local\n")
		s.wantText(r.finding("object-kept"), "owner=helm,name=cpi", "Secret kube-system/old-login, ClusterRoleBinding wide-rights")
		equal(s, s.kubectl("", "get", "daemonsets,deployments", "-A", "-o", "name"), `daemonset.apps/vsphere-cloud-controller-manager
daemonset.apps/vsphere-csi-node
daemonset.apps/vsphere-csi-node-windows
deployment.apps/vsphere-csi-controller
`)
		equal(s, s.get(csiLogin, "{.metadata.annotations}"), "")
		equal(s, s.apply().steps(), nil)
	})
}

// collectSlowly stands in for the garbage collector: it lets a deleted workload go on its fifth
// visit, as if its pods took time to stop. Until then the built-in provider must not exist.
func (s *site) collectSlowly() func(context.Context) {
	visits := map[types.UID]int{}
	return func(ctx context.Context) {
		for _, name := range []string{"daemonsets", "deployments"} {
			resource := s.client.Dynamic.Resource(schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: name})
			list, err := resource.List(ctx, metav1.ListOptions{})
			if err != nil {
				return
			}
			for _, workload := range list.Items {
				if !slices.Contains(workload.GetFinalizers(), metav1.FinalizerDeleteDependents) {
					continue
				}
				if _, err := s.client.AppsV1().DaemonSets("kube-system").Get(ctx, "vsphere-cloud-controller-manager", metav1.GetOptions{}); err == nil {
					s.Errorf("the new provider exists while %s still has pods", workload.GetName())
				}
				visits[workload.GetUID()]++
				if visits[workload.GetUID()] >= 5 {
					_, _ = resource.Namespace(workload.GetNamespace()).Patch(ctx, workload.GetName(), types.MergePatchType,
						[]byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{}) // the next visit tries again
				}
			}
		}
	}
}
