package doctor

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

func lock(holder, spec string) string {
	return fmt.Sprintf("{apiVersion: coordination.k8s.io/v1, kind: Lease, spec: {%s}, metadata: "+
		"{name: kubeadm-vsphere-upgrade, namespace: kube-system, annotations: {kubeadm-vsphere.dev/holder: '%s'}}}", spec, holder)
}

func TestAHeldLockIsNamedAndApplyIsNotAdvised(t *testing.T) {
	rollout := func(renewed time.Time) func(*site) {
		spec := fmt.Sprintf("leaseDurationSeconds: 600, renewTime: %q", renewed.Format(metav1.RFC3339Micro))
		return func(s *site) { s.extra = all(lock(`{"command": "kubelet rollout", "user": "ann"}`, spec)) }
	}
	const addon = "warning drift infra/cloud"
	for _, f := range []fault{
		{"a control plane's upgrade", func(s *site) { s.extra = all(lock(`{"command": "upgrade"}`, "holderIdentity: cp-1")) },
			all("error upgrade-under-way cp-1", addon), all("upgrade restore")},
		{"a worker's upgrade", func(s *site) { s.worker.Annotations["kubeadm-vsphere.dev/upgrading"] = `{"version": 1}` },
			all("error upgrade-under-way w-1", addon), nil},
		{"a rollout that was killed", rollout(time.Now().Add(-time.Hour)), all("error cluster-locked kubelet rollout", addon), all("by ann")},
		{"a rollout that runs", rollout(time.Now()), all("warning cluster-locked kubelet rollout", addon), nil},
		{"a damaged lock", func(s *site) { s.extra = all(lock("", "leaseDurationSeconds: 15")) },
			all("error cluster-locked Lease kube-system/kubeadm-vsphere-upgrade", addon), all("delete lease")},
		{"no lock, and a control plane that is behind", func(s *site) { s.cp.Status.NodeInfo.KubeletVersion = "v1.33.4" },
			all("warning drift kubernetesVersion", addon), all("first upgrade every control plane")},
		{"no lock, and a cluster.yaml that check refuses", func(s *site) {
			s.replace(&s.clusterYAML, "network: {nodeSubnets: [192.0.2.0/24]}", "")
		}, all("warning address-ambiguous w-1", addon), all("first mend what `kubeadm-vsphere check` reports")},
		{"an addon that is ahead", func(s *site) { s.replace(&s.providerPod().Containers[0].Image, "v1.33.1", "v1.35.0") }, all(addon), nil},
	} {
		t.Run(f.name, func(t *testing.T) {
			s := newSite(t)
			s.replace(&s.providerPod().Containers[0].Image, "v1.34.0", "v1.33.1")
			f.stage(s)
			report := s.examine()
			s.expect(report, f.want, f.says...)
			if strings.Contains(fmt.Sprint(report.Findings), "kubeadm-vsphere apply") {
				t.Errorf("apply is advised: %+v", report.Findings)
			}
		})
	}
}

func TestHiddenKubeletSettings(t *testing.T) {
	// The worker has 4 CPUs.
	shows := func(pods, freeCPU string, stage func(*site)) func(*site) {
		return func(s *site) {
			s.worker.Status.Capacity = corev1.ResourceList{"pods": resource.MustParse(pods), "cpu": resource.MustParse("4")}
			s.worker.Status.Allocatable = corev1.ResourceList{"cpu": resource.MustParse(freeCPU)}
			stage(s)
		}
	}
	applied := func(layers ...kubelet.Fields) func(*site) {
		return func(s *site) { s.agents.Applied = map[string][]kubelet.Fields{"w-1": layers} }
	}
	declared := func(s *site) { s.replace(&s.clusterYAML, "name: workers,", "name: workers, kubelet: {maxPods: 150},") }
	reserving := applied(kubelet.Fields{"kubeReserved.cpu": `"500m"`, "systemReserved.cpu": `"250m"`})
	hidden := all("error kubelet-setting-hidden w-1")
	diagnose(t, []fault{
		{"fewer pods than rolled out", shows("20", "4", applied(kubelet.Fields{"maxPods": "150"})), hidden, all("is 150", "room for 20 pods")},
		{"the pool's value wins", shows("20", "4", applied(kubelet.Fields{"maxPods": "150"}, kubelet.Fields{"maxPods": "20"})), nil, nil},
		{"podsPerCore caps it", shows("20", "4", applied(kubelet.Fields{"maxPods": "150", "podsPerCore": "5"})), nil, nil},
		{"a flag for what nobody set", shows("20", "4", applied(kubelet.Fields{})), nil, nil},
		{"less reserved than rolled out", shows("110", "3900m", reserving), hidden, all("ask for 750m of cpu", "holds back 100m")},
		{"as much reserved", shows("110", "3250m", reserving), nil, nil},
		{"fewer pods than in cluster.yaml", shows("20", "4", declared), all("warning kubelet-setting-hidden w-1"), all("room for 20 pods")},
		{"as many", shows("150", "4", declared), nil, nil},
		{"the agent's own report is the one finding", shows("20", "4", func(s *site) {
			declared(s)
			s.agents.Faulty = map[string]bool{"w-1": true}
			s.agents.Findings = bootstrap.Findings{
				checks.KubeletSettingHidden.As(bootstrap.SeverityError).Finding("w-1", "by --max-pods", "remove it"),
				checks.KubeletNotReadBack.Finding("cp-1", "is no fault", "none"),
			}
		}), hidden, all("by --max-pods")},
	})
}

func TestALaterProviderMustBeRestartedForAReadyNode(t *testing.T) {
	waits := func(tag string, ready corev1.ConditionStatus) func(*site) {
		return func(s *site) {
			s.clusterYAML = ""
			s.replace(&s.providerPod().Containers[0].Image, "v1.34.0", tag)
			taint(wellknown.TaintUninitialized, s.worker)
			setReady(s.worker, ready, "")
		}
	}
	tainted, restart := all("error node-uninitialized w-1"), all("kubectl -n infra delete pods -l 'app=cloud'")
	diagnose(t, []fault{
		{"v1.35", waits("v1.35.0", corev1.ConditionTrue), tainted, restart},
		{"v1.36", waits("v1.36.1", corev1.ConditionTrue), tainted, restart},
		{"v1.34 tries again", waits("v1.34.2", corev1.ConditionTrue), tainted, all("kubectl annotate")},
		{"so does v1.35 for a Node that is not Ready", waits("v1.35.0", corev1.ConditionFalse), tainted, all("kubectl annotate")},
	})
}

func TestMachineIDs(t *testing.T) {
	ids := func(cp, worker string) func(*site) {
		return func(s *site) { s.cp.Status.NodeInfo.MachineID, s.worker.Status.NodeInfo.MachineID = cp, worker }
	}
	diagnose(t, []fault{
		{"shared", ids("0a", "0a"), all("warning machine-id-duplicate cp-1"), all("cp-1, w-1 have the same")},
		{"their own", ids("0a", "0b"), nil, nil},
	})
}

func TestAMovedVMKeepsTheDriversOldLabel(t *testing.T) {
	labelled := func(settings, key, zone string) func(*site) {
		return func(s *site) {
			s.csiFile += settings
			s.worker.Labels[key] = zone
		}
	}
	const categories, older = "[Labels]\ntopology-categories = \"region,zone\"\n", "[Labels]\nregion = region\nzone = zone\n"
	drift := all("warning drift w-1")
	diagnose(t, []fault{
		{"in place", labelled(categories, "topology.csi.vmware.com/zone", "eu-a"), nil, nil},
		{"moved", labelled(categories, "topology.csi.vmware.com/zone", "eu-b"), drift,
			all("label node w-1 topology.csi.vmware.com/zone-", "delete csinodetopology w-1")},
		{"with the older keys", labelled(older, corev1.LabelFailureDomainBetaZone, "eu-b"), drift, all("beta.kubernetes.io/zone=eu-b")},
	})
}

func TestTheLikelyCauseOfADriversFaultIsNamed(t *testing.T) {
	fails := func(field, message string) func(*site) {
		return func(s *site) { s.attachments = all(fmt.Sprintf("{%s: {message: %q}}", field, message)) }
	}
	stuck, waiting := all("error volume-stuck w-1"), all("warning volume-stuck w-1")
	diagnose(t, []fault{
		{"a snapshot", fails("detachError", "Invalid configuration for device '0'."), stuck, all("a snapshot of the VM")},
		{"a privilege", fails("detachError", "ServerFaultCode: NoPermission"), stuck, all("--print-roles")},
		{"a lost host", fails("detachError", "Unable to communicate with the remote host, since it is disconnected."),
			stuck, all("reconnect the host", "recover --vm-deleted")},
		{"another VM", fails("attachError", "The resource 'volume' is in use."), waiting, all("another VM still has the disk")},
		{"change tracking", fails("attachError", "CnsFault error: VSLM task failed"), waiting, all("changed block tracking")},
		{"a lost disk", fails("attachError", "CNS: Failed to retrieve datastore for vol 3f4a"), waiting, all("deleted, moved or unregistered")},
		{"unknown", fails("attachError", "something new"), waiting, all("something new see the failed task")},
	})
}

func TestLiveStorageClassesAreJudged(t *testing.T) {
	class := func(parameters string) func(*site) {
		return func(s *site) {
			s.clusterYAML = ""
			s.extra = all("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, " +
				"provisioner: csi.vsphere.vmware.com, parameters: {" + parameters + "}}")
		}
	}
	diagnose(t, []fault{
		{"a policy that exists", class("storagepolicyname: " + vcsim.DefaultPolicy), nil, nil},
		{"one that does not", class("storagepolicyname: Gold"), all("error storage-policy-not-found fast"), all(`"Gold"`)},
		{"a datastore that no host mounts", class(`datastoreurl: "ds:///vmfs/volumes/gone/"`), all("error datastore-not-shared fast"), nil},
	})
}
