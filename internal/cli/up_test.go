package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
)

const oldRelease, newRelease = "v1.33.4", "v1.34.3"

var kubeadmFailure = &remote.CommandError{
	Status: exitUnfinished, Phase: "kubeadm", Message: "kubeadm: exit status 1", Fix: "mend it",
	LastLines: []string{"no space left on device"},
}

// failing fails a command on some nodes.
func failing(words string, nodes ...string) func(string, string) error {
	return func(node, running string) error {
		if running == words && slices.Contains(nodes, node) {
			return kubeadmFailure
		}
		return nil
	}
}

func TestPlanChangesNothingAndUpLeavesNothingToPlan(t *testing.T) {
	s := newUpSite(t, newRelease, "cp-1", "w-1")
	s.leave("w-1")
	writes := len(s.api.Writes())
	s.run("", "plan").expect(t, exitFine, "host     prepare  w-1", "node     join     w-1", "addon    create   DaemonSet")
	s.run("", "plan --exit-code").expect(t, exitChanges)
	s.run("", "up --dry-run -o json").expect(t, exitFine, `"pending": true`)
	s.run("n\n", "up").expect(t, exitUnfinished, "not confirmed")
	s.expectRan(t)
	if made := s.api.Writes()[writes:]; len(made) > 0 {
		t.Errorf("the cluster was changed: %v", made)
	}

	s.run("y\n", "up").expect(t, exitFine, "and the Nodes are Ready")
	s.expectRan(t, "w-1 host prepare", "w-1 join")
	s.run("", "plan --exit-code").expect(t, exitFine, "The cluster is up to date.")
	writes = len(s.api.Writes())
	s.run("", "up -o json").expect(t, exitFine, `"changes": []`, `"changed": false`)
	s.expectRan(t)
	if made := s.api.Writes()[writes:]; len(made) > 0 {
		t.Errorf("the second run has written: %v", made)
	}
}

func TestUpJoinsControlPlanesFirstAndKeepsSecretsOutOfSight(t *testing.T) {
	s := newUpSite(t, newRelease, "cp-1", "cp-2", "cp-3", "w-1")
	s.leave("cp-1", "cp-3", "w-1")
	result := s.run("", "up --yes --parallel 1")
	result.expect(t, exitFine)
	s.expectRan(t, "cp-1 host prepare", "cp-3 host prepare", "w-1 host prepare", "cp-2 token", "cp-1 join", "cp-3 join", "w-1 join")

	for key, command := range s.sent {
		seen := fmt.Sprint(command.Args, result.stdout, result.stderr)
		if strings.Contains(seen, standInToken) || strings.Contains(seen, standInKey) {
			t.Errorf("a secret is in the output, or among the arguments of %s", key)
		}
		node, _, _ := strings.Cut(key, " ")
		for name := range maps.Keys(command.Files) {
			if strings.HasPrefix(name, "bundle/nodes/") && !strings.HasPrefix(name, "bundle/nodes/"+node+"/") {
				t.Errorf("%s was sent %s", key, name)
			}
		}
	}
	worker, controlPlane := s.sent["w-1 join"].Files, s.sent["cp-3 join"].Files
	if string(worker["token"]) != standInToken || worker["certificate-key"] != nil || string(controlPlane["certificate-key"]) != standInKey {
		t.Error("want the token on both, and the key to the cluster's keys on the control plane alone")
	}
}

func TestUpGoesOnPastWorkersAndDeletesItsToken(t *testing.T) {
	s := newUpSite(t, newRelease, "cp-1", "w-1", "w-2", "w-3", "w-4")
	s.leave("w-1", "w-2", "w-3", "w-4")
	s.silent = []string{"w-1"}
	s.before = func(node, words string) error {
		if err := failing("host prepare", "w-2")(node, words); err != nil {
			return err
		}
		return failing("join", "w-3")(node, words)
	}
	s.run("", "up --yes --parallel 1").expect(t, exitFindings, "Not all is done", "host-unreachable  w-1", "node-failed  w-2",
		"node-failed  w-3\n  the join stopped in the phase kubeadm: kubeadm: exit status 1", "no space left on device", "fix: mend it")
	s.expectRan(t, "w-2 host prepare", "w-3 host prepare", "w-4 host prepare", "w-3 join", "w-4 join")

	secrets, err := s.client.CoreV1().Secrets(metav1.NamespaceSystem).List(t.Context(), metav1.ListOptions{})
	must(t, err)
	if len(secrets.Items) > 0 || len(s.sent["w-4 join"].Files["token"]) == 0 {
		t.Errorf("there was no token, or %d are left", len(secrets.Items))
	}
}

func TestUpStopsAtAControlPlane(t *testing.T) {
	s := newUpSite(t, oldRelease, "cp-1", "cp-2", "cp-3", "w-1")
	s.silent = []string{"cp-3"}
	s.run("", "up --yes").expect(t, exitFindings, "host-unreachable  cp-3")
	s.expectRan(t)
	s.silent = s.names
	s.run("", "plan --kubeconfig "+os.DevNull).expect(t, exitFindings, "host-unreachable  cp-3", "host-unreachable  w-1")

	s.silent, s.before = nil, failing("upgrade node", "cp-2")
	s.run("", "up --yes").expect(t, exitUnfinished, "cp-2: the upgrade stopped in the phase kubeadm", "no space left on device", "mend it")
	s.expectRan(t, "cp-1 upgrade apply", "cp-2 upgrade node")

	s.before = nil
	s.run("", "up --yes").expect(t, exitFine)
	s.expectRan(t, "cp-2 upgrade node", "cp-3 upgrade node", "w-1 upgrade node phase install-kubeadm", "w-1 upgrade node")
}

func TestPlanShowsWhatAnUpgradeCarries(t *testing.T) {
	s := newUpSite(t, oldRelease, "cp-1")
	s.edit("dns: {", "apiServer: {extraArgs: [{name: event-ttl, value: 2h}]}, dns: {")
	s.reports["cp-1"].StaleFiles = []string{"manifests/kube-vip.yaml"}
	result := s.run("", "plan")
	result.expect(t, exitFine, "apiServer.extraArgs.event-ttl from unset to 2h", "write manifests/kube-vip.yaml")
	if strings.Contains(result.stdout, "drift") {
		t.Errorf("it calls that drift:\n%s", result.stdout)
	}
}

func TestUpDrainsNoMoreWorkersThanAllowedAndLiftsOnlyItsOwnCordons(t *testing.T) {
	s := newUpSite(t, oldRelease, "cp-1", "w-1", "w-2", "w-3", "w-4", "w-5")
	s.editNode("w-5", func(object *corev1.Node) { object.Spec.Unschedulable = true })
	var seen atomic.Int32
	s.before = func(node, words string) error {
		if cordoned := s.cordoned(); words == "upgrade node" {
			seen.Add(1)
			if !slices.Contains(cordoned, node) || len(cordoned) > 3 {
				t.Errorf("%s is upgraded while %v are cordoned", node, cordoned)
			}
		}
		return nil
	}
	s.run("", "up --yes --max-unavailable 2").expect(t, exitFine)
	if cordoned := s.cordoned(); seen.Load() != 5 || !slices.Equal(cordoned, []string{"w-5"}) {
		t.Errorf("%d workers were upgraded, and %v are cordoned", seen.Load(), cordoned)
	}
}

func TestAFailedUpgradeLeavesNoSoundWorkerCordoned(t *testing.T) {
	s := newUpSite(t, oldRelease, "cp-1", "w-1", "w-2", "w-3")
	s.before = func(node, words string) error {
		if err := failing("upgrade node phase install-kubeadm", "w-1")(node, words); err != nil {
			return err
		}
		return failing("upgrade node", "w-2")(node, words)
	}
	s.run("", "up --yes").expect(t, exitFindings, "node-failed  w-1", "node-failed  w-2", "w-3: runs v1.34.3")
	if cordoned := s.cordoned(); len(cordoned) > 0 {
		t.Errorf("%v are cordoned", cordoned)
	}
}

func TestAWorkerStaysCordonedWhileItsUpgradeMayGoOnUnseen(t *testing.T) {
	s := newUpSite(t, oldRelease, "cp-1", "w-1", "w-2")
	s.before = func(node, words string) error {
		if node == "w-1" && words == "upgrade node" {
			return errors.New("the connection was lost")
		}
		return nil
	}
	s.run("", "up --yes").expect(t, exitFindings, "node-failed  w-1")
	if cordoned := s.cordoned(); !slices.Equal(cordoned, []string{"w-1"}) {
		t.Errorf("%v are cordoned", cordoned)
	}
}

func TestUpRefusesAFileThatIsBehindTheCluster(t *testing.T) {
	s := newUpSite(t, newRelease, "cp-1", "w-1")
	s.leave("w-1")
	s.setRelease("v1.35.0")
	s.run("", "up --yes").expect(t, exitFindings, "version-skew")
	s.expectRan(t)
}

func TestUpBeginsNoMoreWorkersOnceTooManyAreBroken(t *testing.T) {
	s := newUpSite(t, oldRelease, "cp-1", "w-1", "w-2", "w-3", "w-4")
	setReady := func(name string, status corev1.ConditionStatus) {
		s.editNode(name, func(object *corev1.Node) { object.Status.Conditions[0].Status = status })
	}
	s.before = func(node, words string) error {
		if words != "upgrade node" {
			return nil
		}
		setReady(node, corev1.ConditionFalse)
		return kubeadmFailure
	}
	s.run("", "up --yes").expect(t, exitFindings, "node-failed  w-3\n  the upgrade stopped: it was not begun, since 2 workers")
	if cordoned := s.cordoned(); !slices.Equal(cordoned, []string{"w-1", "w-2"}) {
		t.Errorf("%v are cordoned", cordoned)
	}

	s.before = nil
	setReady("w-1", corev1.ConditionTrue)
	setReady("w-2", corev1.ConditionTrue)
	s.run("", "up --yes").expect(t, exitFine, "to v1.34.3; resumed")
	if cordoned := s.cordoned(); len(cordoned) > 0 {
		t.Errorf("%v are still cordoned", cordoned)
	}
}

func TestUpMakesNoChangeThatThePlanDidNotShow(t *testing.T) {
	s := newUpSite(t, newRelease, "cp-1", "w-1")
	s.run("", "up --yes").expect(t, exitFine)
	s.leave("w-1")
	daemonSets := s.client.AppsV1().DaemonSets(metav1.NamespaceSystem)
	s.before = func(string, string) error {
		_ = daemonSets.Delete(t.Context(), "vsphere-cloud-controller-manager", metav1.DeleteOptions{}) // the second time it is gone
		return nil
	}
	s.run("", "up --yes").expect(t, exitUnfinished, "which did not show this: create DaemonSet kube-system/vsphere-cloud-controller-manager")
}

func TestUpWaitsOnlyForANodeThatIsOnItsWayToReady(t *testing.T) {
	s := newUpSite(t, newRelease, "cp-1", "w-1")
	setReady := func(status corev1.ConditionStatus, since time.Time) {
		s.editNode("w-1", func(object *corev1.Node) {
			object.Status.Conditions[0].Status, object.Status.Conditions[0].LastTransitionTime = status, metav1.NewTime(since)
		})
	}
	setReady(corev1.ConditionFalse, time.Now().Add(-time.Hour))
	s.run("", "up --yes -o json --timeout 1m").expect(t, exitFindings, "node-unready", `"verified": false`)

	setReady(corev1.ConditionFalse, time.Now())
	s.run("", "up --yes --timeout 3s").expect(t, exitUnfinished, "--timeout 3s has passed")
}

func TestUpLeavesTheAddonsToGit(t *testing.T) {
	s := newUpSite(t, newRelease, "cp-1")
	s.edit("name: prod", "name: prod\ngitOps: true")
	result := s.run("", "up --yes")
	result.expect(t, exitFine, "create   Secret")
	if strings.Contains(result.stdout+fmt.Sprint(s.api.Writes()), "vsphere-cloud-controller-manager") {
		t.Errorf("it has touched the provider:\n%s", result.stdout)
	}
}

func TestPlanNamesWhatUpDoesNotChange(t *testing.T) {
	s := newUpSite(t, newRelease, "cp-1")
	s.run("", "up --yes").expect(t, exitFine)
	s.edit("dns: {", "apiServer: {certSANs: [api.example.com]}, dns: {")
	s.run("", "up --yes").expect(t, exitFine, "change-pending  certSANs")
	s.run("", "plan").expect(t, exitFine, "There is nothing to change, apart from what the findings name.")

	s.edit("name: prod", "name: prod\nnetwork: {serviceSubnets: [10.200.0.0/16]}")
	writes := len(s.api.Writes())
	s.run("", "up --yes").expect(t, exitFindings, "change-unsupported  networking.serviceSubnet")
	if made := s.api.Writes()[writes:]; len(made) > 0 {
		t.Errorf("it has written: %v", made)
	}
}

func TestUpStartsNoClusterBesideANodeOfOne(t *testing.T) {
	s := newUpSite(t, newRelease, "cp-1", "w-1")
	s.leave("cp-1")
	t.Setenv("KUBECONFIG", os.DevNull)
	s.run("", "up --yes").expect(t, exitFindings, "cluster-exists", "already run on w-1", "`kubeadm-vsphere restore FILE`")
	s.expectRan(t)

	s.reports["w-1"].Stage, s.before = converge.Bare, failing("init", "cp-1")
	result := s.run("", "up --yes")
	result.expect(t, exitUnfinished, "cp-1: the start of the cluster stopped")
	s.expectRan(t, "cp-1 host prepare", "cp-1 init")
	secrets := func(command string) string { return string(s.sent[command].Files["secrets.yaml"]) }
	if !strings.Contains(secrets("cp-1 init"), "kind: Secret") || secrets("cp-1 host prepare") != "" {
		t.Error("want the addons' account to go to init alone")
	}
}

func TestWorkersArePreparedWhileTheClusterStarts(t *testing.T) {
	s := newUpSite(t, newRelease, "cp-1", "w-1")
	s.leave("cp-1", "w-1")
	t.Setenv("KUBECONFIG", os.DevNull)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	meeting := make(chan struct{})
	s.before = func(node, words string) error {
		if words != map[string]string{"cp-1": "init", "w-1": "host prepare"}[node] {
			return nil
		}
		select {
		case meeting <- struct{}{}:
		case <-meeting:
		case <-ctx.Done():
			t.Errorf("%s ran %s alone", node, words)
		}
		return failing("init", "cp-1")(node, words)
	}
	s.run("", "up --yes").expect(t, exitUnfinished, "cp-1: the start of the cluster stopped", "w-1: prepared")
}

func TestNoFurtherWorkerIsBegunOnceTheFirstControlPlaneHasFailed(t *testing.T) {
	s := newUpSite(t, newRelease, "cp-1", "w-1", "w-2")
	s.leave("cp-1", "w-1", "w-2")
	t.Setenv("KUBECONFIG", os.DevNull)
	s.before = func(node, words string) error {
		if node == "w-1" {
			time.Sleep(time.Second) // init fails meanwhile
		}
		return failing("init", "cp-1")(node, words)
	}
	s.run("", "up --yes --parallel 1").expect(t, exitUnfinished, "cp-1: the start of the cluster stopped")
	if slices.Contains(s.ran, "w-2 host prepare") {
		t.Errorf("the nodes ran %v", s.ran)
	}
}

func TestImagesArePulledWhileTheClusterStartsAndAFailureThereStopsNothing(t *testing.T) {
	s := newUpSite(t, newRelease, "cp-1", "w-1")
	s.leave("cp-1", "w-1")
	t.Setenv("KUBECONFIG", os.DevNull)
	pulled := make(chan struct{})
	s.before = func(node, words string) error {
		switch words {
		case "host pull":
			close(pulled)
			return failing(words, "w-1")(node, words)
		case "init":
			select {
			case <-pulled:
			case <-time.After(time.Minute):
				t.Error("no image was pulled during init")
			}
		}
		return failing("init", "cp-1")(node, words)
	}
	s.run("", "up --yes").expect(t, exitUnfinished, "cp-1: the start of the cluster stopped", "w-1: leaves its images to the join")
}

func TestUpResumesWithAWorkerOffThoughTheAPIServerIsAway(t *testing.T) {
	away := apierrors.NewServiceUnavailable("starting")
	t.Run("an init", func(t *testing.T) {
		s := newUpSite(t, newRelease, "cp-1", "w-1")
		s.leave("cp-1", "w-1")
		s.powerOff("w-1")
		s.api.Intercept(func(*http.Request) error { return away })
		s.reports["cp-1"], s.before = &converge.Report{Stage: converge.Initializing}, failing("init", "cp-1")
		s.run("", "up --yes --kubeconfig "+s.api.Kubeconfig).expect(t, exitUnfinished, "the start of the cluster stopped")
		s.expectRan(t, "cp-1 init")
	})
	t.Run("an upgrade, in which the worker keeps its place", func(t *testing.T) {
		s := newUpSite(t, oldRelease, "cp-1", "w-1")
		s.powerOff("w-1")
		s.reports["cp-1"].Upgrading = true
		s.api.Intercept(func(*http.Request) error {
			if s.asked.Load() {
				return nil
			}
			return away
		})
		s.run("", "up --yes --kubeconfig "+s.api.Kubeconfig).expect(t, exitFindings, "+node w-1=VM", "host-unreachable  w-1", "left for later")
		s.expectRan(t, "cp-1 upgrade apply")
	})
}

func TestUpSendsTheInstallScriptThatIsBesideClusterYAML(t *testing.T) {
	s := newUpSite(t, newRelease, "cp-1", "w-1")
	s.leave("w-1")
	s.edit("name: prod", "name: prod\ninstall: {command: ./install.sh --quiet}")
	s.run("", "plan").expect(t, exitWrongInput, "install.sh")
	must(t, os.WriteFile("install.sh", []byte("#!/bin/sh\n"), 0o600))
	s.run("", "up --yes").expect(t, exitFine)
	if got := string(s.sent["w-1 host prepare"].Files["./install.sh"]); got != "#!/bin/sh\n" {
		t.Errorf("the node got %q", got)
	}
}

func TestPlanWithADumpAsksNobody(t *testing.T) {
	s := newUpSite(t, oldRelease, "cp-1", "w-1", "w-2")
	s.silent = s.names
	s.edit(`vms: ["w-*"]`, `vms: ["w-*"], labels: {tier: web}`)
	dump := fmt.Sprintf(upObjects, s.api.URL, "", s.endpoint(), oldRelease) +
		"---" + fmt.Sprintf(upNode, "cp-1", "node-role.kubernetes.io/control-plane: ''", s.uuid("cp-1"), s.address("cp-1"), oldRelease) +
		"---" + fmt.Sprintf(upNode, "w-1", "", s.uuid("w-1"), s.address("w-1"), oldRelease) +
		"---" + fmt.Sprintf(upNode, "w-9", "", "43000000-0000-0000-0000-000000000009", "192.0.2.99", oldRelease)
	must(t, os.WriteFile("objects.yaml", []byte(dump), 0o600))
	t.Setenv("KUBECONFIG", os.DevNull)
	result := s.run("", "plan --objects objects.yaml --exit-code")
	result.expect(t, exitChanges,
		"upgrade  cp-1", "update   w-1", "+label tier", "join     w-2", "upgrade  w-1", "remove   w-9", "not-checked")
	if strings.Contains(result.stdout, "DaemonSet") {
		t.Errorf("a dump without DaemonSets proves none absent:\n%s", result.stdout)
	}

	dump += "---\n{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: kube-proxy, namespace: kube-system}}"
	must(t, os.WriteFile("objects.yaml", []byte(dump), 0o600))
	s.run("", "plan --objects objects.yaml").expect(t, exitFine, "create   DaemonSet kube-system/vsphere-cloud-controller-manager")
}

func TestPlanDoesNotTakeAControlPlaneWithoutItsAPIServerForAWorker(t *testing.T) {
	s := newScene(t, "prod")
	hosttest.Write(t, s.node, map[string]string{host.CAKey: "key"})
	must(t, s.node.Remove(host.APIServerManifest))
	result := s.run(t, "", "plan")
	result.expect(t, exitFindings, "has joined as a control plane, and has no", "put that file back")
	if strings.Contains(result.stdout, "reset") {
		t.Errorf("it advises a reset:\n%s", result.stdout)
	}
}
