//go:build realbin

package addons_test

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
)

type apiServer struct {
	*kube.Client
	kinds *restmapper.DeferredDiscoveryRESTMapper
}

// apply validates fields strictly.
func (s apiServer) apply(t *testing.T, object *manifest.Object, dryRun ...string) error {
	kind := object.GroupVersionKind()
	mapping, err := s.kinds.RESTMappingWithContext(t.Context(), kind.GroupKind(), kind.Version)
	if err != nil {
		return err
	}
	data, err := object.MarshalJSON()
	if err != nil {
		return err
	}
	_, err = s.Dynamic.Resource(mapping.Resource).Namespace(object.GetNamespace()).
		Patch(t.Context(), object.GetName(), types.ApplyPatchType, data,
			metav1.PatchOptions{FieldManager: "test", Force: new(true), FieldValidation: metav1.FieldValidationStrict, DryRun: dryRun})
	return err
}

// podOf is the pod that a workload would make. Pod Security is enforced on pods alone.
func podOf(workload *manifest.Object, namespace string) *manifest.Object {
	pod := &manifest.Object{}
	pod.Object = map[string]any{"apiVersion": "v1", "kind": "Pod", "spec": workload.PodSpec()}
	pod.SetNamespace(namespace)
	pod.SetName(workload.GetName())
	return pod
}

// admit writes the namespaces, and only tries the rest, in which the examples differ.
func (s apiServer) admit(t *testing.T, objects []*manifest.Object) (pods int) {
	for _, object := range objects {
		if object.GetKind() == "Namespace" {
			must(t, s.apply(t, object))
		}
	}
	for _, object := range objects {
		if err := s.apply(t, object, metav1.DryRunAll); err != nil {
			t.Errorf("%s: %v", object.ID(), err)
		}
		if object.PodSpec() != nil {
			pods++
			if err := s.apply(t, podOf(object, object.GetNamespace()), metav1.DryRunAll); err != nil {
				t.Errorf("a pod of %s: %v", object.ID(), err)
			}
		}
	}
	return pods
}

func TestWithARealAPIServer(t *testing.T) {
	// No controller makes the default service accounts.
	client, err := kube.Connect(testbin.APIServer(t, "--disable-admission-plugins=ServiceAccount"), "")
	must(t, err)
	server := apiServer{client, restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(client.Discovery()))}

	examples, err := filepath.Glob("../examples/*/topology.yaml")
	if err != nil || len(examples) < 6 {
		t.Fatalf("found only the examples %v (%v)", examples, err)
	}
	for _, file := range examples {
		t.Run("it admits the example "+filepath.Base(filepath.Dir(file)), func(t *testing.T) { admitExample(t, server, file) })
	}

	all := build(t, "{csi: {}, recoverWatch: true, dynamicKubeletConfig: true, network: {plugin: flannel}}")
	t.Run("it does enforce fields and levels", func(t *testing.T) {
		pod := podOf(all.find("DaemonSet vmware-system-csi/vsphere-csi-node"), addons.Namespace)
		if err := server.apply(t, pod, metav1.DryRunAll); err == nil || !strings.Contains(err.Error(), `violates PodSecurity "restricted`) {
			t.Errorf("a privileged pod in a restricted namespace gave %v", err)
		}
		pod.SetNamespace(addons.CSINamespace)
		pod.Object["spek"] = "typo"
		if err := server.apply(t, pod, metav1.DryRunAll); err == nil || !strings.Contains(err.Error(), "spek") {
			t.Errorf("an unknown field gave %v", err)
		}
	})
	t.Run("each account has the rights that it needs and no more", func(t *testing.T) {
		for _, object := range all.objects {
			must(t, server.apply(t, object))
		}
		// The authorizer learns of roles through a watch.
		var wrong []string
		_ = wait.PollUntilContextTimeout(t.Context(), time.Second, time.Minute, true, func(context.Context) (bool, error) {
			wrong = wrongRights(t, server)
			return len(wrong) == 0, nil
		})
		equal(t, wrong, nil)
	})
}

func admitExample(t *testing.T, server apiServer, topologyFile string) {
	cluster, err := bootstrap.Load(filepath.Join(filepath.Dir(topologyFile), "cluster.yaml"))
	must(t, err)
	topology, err := bootstrap.LoadTopology(topologyFile, cluster)
	must(t, err)
	plan, findings := bootstrap.NewPlan(cluster, topology)
	must(t, findings.Err())
	result := buildPlan(t, plan)

	var accounts []bootstrap.Account
	for range cluster.VCenters {
		accounts = append(accounts, bootstrap.Account{User: "k8s@vsphere.local", Password: "example"})
	}
	secrets, err := addons.Secrets(cluster, accounts)
	must(t, err)
	more, err := addons.EncodeSecrets(secrets)
	must(t, err)
	if result.KubeVIP != nil {
		pod, err := addons.KubeVIPOnNode(result.KubeVIP, "eth1", false)
		must(t, err)
		more = append(append(more, "---\n"...), pod...)
	}
	objects, err := manifest.Parse("more.yaml", more)
	must(t, err)
	if server.admit(t, append(result.objects, objects...)) == 0 {
		t.Error("there was no pod to try")
	}
}

func wrongRights(t *testing.T, server apiServer) (wrong []string) {
	const (
		provider = "system:serviceaccount:kube-system:cloud-controller-manager"
		driver   = "system:serviceaccount:vmware-system-csi:vsphere-csi-controller"
		plugin   = "system:serviceaccount:vmware-system-csi:vsphere-csi-node"
		watcher  = "system:serviceaccount:kubeadm-vsphere:recover"
		flannel  = "system:serviceaccount:flannel-system:flannel"
		node     = "system:node:w-1"
		token    = "system:bootstrap:abcdef"
	)
	groups := map[string][]string{node: {"system:nodes"}, token: {"system:bootstrappers:kubeadm:default-node-token"}}
	// Each request is VERB RESOURCE[.GROUP][/SUBRESOURCE] [NAMESPACE/NAME].
	for user, rights := range map[string]map[string]bool{
		provider: {
			"watch secrets kubeadm-vsphere/": true, "patch nodes/status": true,
			"update leases.coordination.k8s.io kube-system/cloud-controller-manager": true,
			"list secrets kube-system/": false, "get secrets vmware-system-csi/vsphere-config-secret": false,
			"update leases.coordination.k8s.io kube-system/kube-scheduler": false, "create serviceaccounts kube-system/": false,
		},
		driver: {
			"patch volumeattachments.storage.k8s.io/status": true, "create leases.coordination.k8s.io vmware-system-csi/": true,
			"get secrets kubeadm-vsphere/vsphere-cloud-secret": false, "update leases.coordination.k8s.io kube-node-lease/w-1": false,
		},
		plugin: {"get nodes": true, "get secrets vmware-system-csi/vsphere-config-secret": false, "patch nodes": false},
		flannel: {
			"watch nodes": true, "patch nodes/status": true,
			"patch nodes": false, "get pods flannel-system/": false, "list secrets flannel-system/": false,
		},
		watcher: {
			"patch nodes": true, "delete pods shop/db": true, "delete volumeattachments.storage.k8s.io": true,
			"update configmaps kubeadm-vsphere/vsphere-nodes": true,
			"delete nodes": false, "patch volumeattachments.storage.k8s.io": false,
			"list secrets kubeadm-vsphere/": false, "update configmaps kubeadm-vsphere/join": false,
			"get secrets kubeadm-vsphere/vsphere-cloud-secret": true, "get secrets vmware-system-csi/vsphere-config-secret": false,
			"update configmaps kubeadm-vsphere/recover-watch": false, "create serviceaccounts/token kubeadm-vsphere/recover": false,
		},
		node: {
			"get configmaps kubeadm-vsphere/join": true, "get nodes/configz /w-1": true,
			"get nodes/proxy /w-1": false, "get secrets kubeadm-vsphere/vsphere-cloud-secret": false,
			"update configmaps kubeadm-vsphere/join": false,
		},
		token: {
			"get configmaps kubeadm-vsphere/join":          true,
			"get configmaps kubeadm-vsphere/vsphere-nodes": false, "list configmaps kubeadm-vsphere/": false,
			"get secrets kubeadm-vsphere/vsphere-cloud-secret": false,
		},
	} {
		for request, want := range rights {
			words := append(strings.Fields(request), "")
			asked := &authorizationv1.ResourceAttributes{Verb: words[0]}
			asked.Resource, asked.Subresource, _ = strings.Cut(words[1], "/")
			asked.Resource, asked.Group, _ = strings.Cut(asked.Resource, ".")
			asked.Namespace, asked.Name, _ = strings.Cut(words[2], "/")
			review, err := server.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
				Spec: authorizationv1.SubjectAccessReviewSpec{User: user, Groups: groups[user], ResourceAttributes: asked},
			}, metav1.CreateOptions{})
			must(t, err)
			if review.Status.Allowed != want {
				wrong = append(wrong, fmt.Sprintf("%s may %s: %t", user, request, review.Status.Allowed))
			}
		}
	}
	return wrong
}
