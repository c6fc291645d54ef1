//go:build e2efull

package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

const watcherFolder = "/etc/kubeadm-vsphere/recover"

// watched is a cluster of cp-1 and w-1 whose watcher `up` sets up.
type watched struct {
	*fleet
	cp *lab.Node
}

func TestUpKeepsAWatcherAtWork(t *testing.T) {
	t.Parallel()
	f := newFleet(t, newRelease, "cp-1", "w-1")
	w := watched{f, f.Node(t, "cp-1")}
	f.up(t, "host prepare cp-1", "host prepare w-1", "node init cp-1", "node join w-1")
	f.Connect(t, w.cp)
	f.attacher = startStandInAttacher(t, f.Lab)

	s := steps{t}
	on := s.run("up sets the watcher up, and a second up changes nothing", w.turnOn)
	s.run("the watcher is not root, and has only its ServiceAccount", w.leastRights, on)
	s.run("doctor and status say that it is stopped, and up starts it", w.stopped, on)
	s.run("it gets a new token when its own is refused", w.newToken, on)
	rotated := s.run("a rejected login is reported, is not tried again, and is mended by up", w.rejected, on)
	s.run("after apply --secrets-only it frees the volume of a node that is off", w.frees, rotated)
	s.run("turning recoverWatch off takes it away", w.turnOff, on)
	s.run("a watcher with a folder of its own keeps working", w.ownFolder, on)
}

func (w watched) turnOn(t *testing.T) {
	w.edit(t, "recoverWatch: true")
	plan := w.converge(t, "plan")
	errorIf(t, plan.lists("node update cp-1"), plan.is(nil, "enable "+watcherUnit, "ConfigMap kubeadm-vsphere/recover-watch"))
	w.up(t, "node update cp-1")
	w.waitForMetrics(t, "can_act 1", "leader 1")
	pid := w.pid(t)
	if again := w.up(t); len(again.Changes) > 0 || w.pid(t) != pid {
		t.Errorf("the watcher's process was %s and is %s: %s", pid, w.pid(t), again.Result)
	}
}

func (w watched) pid(t *testing.T) string {
	return strings.TrimSpace(w.cp.Run(t, "systemctl", "show", "--value", "--property=MainPID", watcherUnit))
}

func (w watched) leastRights(t *testing.T) {
	if owner := strings.TrimSpace(w.cp.Run(t, "stat", "--format=%u", "/proc/"+w.pid(t))); owner == "0" {
		t.Error("it runs as root")
	}
	user := w.cp.Run(t, "kubectl", "--kubeconfig=/run/kubeadm-vsphere-recover/kubeconfig", "auth", "whoami")
	if !strings.Contains(user, "system:serviceaccount:kubeadm-vsphere:recover") {
		t.Errorf("its kubeconfig is that of:\n%s", user)
	}
}

// expectDown wants doctor and status to give this reason. An empty one means that a watcher can act.
func (w watched) expectDown(t *testing.T, reason string) {
	t.Helper()
	for _, command := range []string{"doctor", "status"} {
		v := w.ask(t, command)
		if got := v.watcherDown(); !strings.Contains(got, reason) || reason == "" && got != "" {
			t.Errorf("%s says %q, want %q: %s", command, got, reason, v.Result)
		}
	}
}

func (w watched) stopped(t *testing.T) {
	w.expectDown(t, "")
	w.cp.Run(t, "systemctl", "stop", watcherUnit)
	w.expectDown(t, "cp-1: was stopped")
	w.up(t, "node update cp-1")
}

// newToken makes the token invalid as its expiry would, by a new ServiceAccount of that name.
func (w watched) newToken(t *testing.T) {
	pid := w.pid(t)
	w.Kubectl(t, "-n", "kubeadm-vsphere", "delete", "serviceaccount", "recover")
	w.Kubectl(t, "-n", "kubeadm-vsphere", "create", "serviceaccount", "recover")
	lab.Eventually(t, "the watcher has started again", func() error {
		if now := w.pid(t); now == pid || now == "0" {
			return errors.New("its process is " + now)
		}
		return nil
	})
	w.up(t)
	w.waitForMetrics(t, "can_act 1", "leader 1")
}

func (w watched) rejected(t *testing.T) {
	w.cp.WriteFile(t, watcherFolder+"/environment", "RECOVER_ARGS=--login-interval 3s\n")
	w.cp.Run(t, "systemctl", "restart", watcherUnit)
	w.waitForMetrics(t, "can_act 1")
	w.changePassword(t, "second")
	w.waitForMetrics(t, "login_rejected 1", "can_act 0", "leader 0")

	w.cp.Run(t, "systemctl", "stop", watcherUnit)
	w.VCenter.ResetUsage()
	w.cp.Run(t, "systemctl", "start", watcherUnit)
	w.waitForMetrics(t, "login_rejected 1")
	lab.Consistently(t, 20*time.Second, "no login is tried", func() error {
		if logins := w.VCenter.Usage().Logins; logins > 0 {
			return fmt.Errorf("vCenter has seen %d", logins)
		}
		return nil
	})
	w.expectDown(t, "rejected the login of")

	w.cp.Run(t, "rm", watcherFolder+"/environment")
	w.cp.Run(t, "systemctl", "restart", watcherUnit)
	fatalIf(t, w.converge(t, "up", "--yes").is(nil))
	w.expectDown(t, "")
}

func (w watched) frees(t *testing.T) {
	w.attacher.claim(t, "data", "w-1")
	w.attacher.waitUntilInUse(t, "data", "w-1")
	w.changePassword(t, `th1rd"pa\ss;#é`)
	applyFrom(t, w.Workstation, "--secrets-only")
	w.expectFreedInTime(t, "w-1", func() error { return w.attacher.isOff(t, "data", "w-1") })
	w.waitForMetrics(t, `events_total{reason="VolumesReleased"} 1`, "nodes_down 1")
	w.powerOn(t)
}

func (w watched) powerOn(t *testing.T) {
	t.Helper()
	w.Node(t, "w-1").PowerOn(t)
	w.waitForMetrics(t, `events_total{reason="BackInService"} 1`)
	if taints := fmt.Sprint(w.WaitUntilReady(t, "w-1").Spec.Taints); strings.Contains(taints, corev1.TaintNodeOutOfService) {
		t.Errorf("the taints are %s", taints)
	}
}

func (w watched) turnOff(t *testing.T) {
	w.edit(t, "recoverWatch: false")
	errorIf(t, w.up(t, "node update cp-1").is(nil, "remove "+watcherUnit))
	w.expectNothingToDo(t)
	if left := w.cp.Sh(t, "find /etc/systemd /run -xdev -path '*kubeadm-vsphere-recover*' ! -type d"); left != "" || w.pid(t) != "0" {
		t.Errorf("the watcher's process is %s, and cp-1 has:\n%s", w.pid(t), left)
	}
	lab.Eventually(t, "the watcher's account and status are gone", func() error {
		objects := []string{"serviceaccount/recover", "configmap/recover-watch", "lease/recover-status"}
		if left := w.Kubectl(t, append([]string{"-n", "kubeadm-vsphere", "get", "--ignore-not-found"}, objects...)...); left != "" {
			return errors.New(left)
		}
		return nil
	})
}

// ownSetUp is how the first release's manual sets a watcher up.
const ownSetUp = `
export KUBECONFIG=/etc/kubernetes/admin.conf
kubectl apply -f - <<END
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata: {name: recover, namespace: kubeadm-vsphere, annotations: {kubernetes.io/service-account.name: recover}}
END
kubectl -n kubeadm-vsphere wait secret/recover --for='jsonpath={.data.token}'

umask 077
folder=/etc/kubeadm-vsphere/recover
mkdir -p $folder
cp cluster.yaml $folder
cat > $folder/kubeconfig <<END
apiVersion: v1
kind: Config
clusters: [{name: own, cluster: $(kubectl config view --raw -o 'jsonpath={.clusters[0].cluster}')}]
users: [{name: own, user: {token: $(kubectl -n kubeadm-vsphere get secret recover -o 'jsonpath={.data.token}' | base64 -d)}}]
contexts: [{name: own, context: {cluster: own, user: own}}]
current-context: own
END`

func (w watched) ownFolder(t *testing.T) {
	w.edit(t, "recoverWatch: true")
	w.changePassword(t, "fourth")
	applyFrom(t, w.Workstation)
	w.Workstation.CopyTo(t, w.cp.Machine, "cluster.yaml")
	w.cp.Sh(t, ownSetUp)
	environment := append(lab.Credentials(), "VSPHERE_PASSWORD=fourth", "RECOVER_ARGS=--grace 10s --interval 2s --max-down 50")
	w.cp.WriteFile(t, watcherFolder+"/environment", strings.Join(environment, "\n"))
	w.up(t, "node update cp-1")
	w.expectNothingToDo(t)
	if command := w.cp.Run(t, "cat", "/proc/"+w.pid(t)+"/cmdline"); strings.Contains(command, "--from-cluster") {
		t.Errorf("the watcher is %q", command)
	}

	w.attacher.claim(t, "more", "w-1")
	w.attacher.waitUntilInUse(t, "more", "w-1")
	w.Node(t, "w-1").PowerOff(t)
	w.waitForMetrics(t, `events_total{reason="VolumesReleased"} 1`)
	fatalIf(t, w.attacher.isOff(t, "more", "w-1"))
	w.powerOn(t)
}
