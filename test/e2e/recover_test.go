package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// ward is a cluster whose nodes die, are replaced and are misconfigured, which no shared one would survive.
type ward struct {
	*lab.Lab
	attacher *standInAttacher
}

func TestABrokenClusterIsDiagnosedAndMended(t *testing.T) {
	t.Parallel()
	w := newWard(t, "{}", "w-1", "w-2", "w-3")
	s := steps{t}
	s.run("doctor finds no error in a healthy cluster", w.healthy)
	dead := s.run("volumes stay on dead nodes without help", w.killNodes)
	refused := s.run("recover changes nothing while the VM runs", w.refusedWhileRunning, dead)
	freed1 := s.run("recover frees the volume of a VM that is off", func(t *testing.T) { w.recovers(t, "w-1") }, dead)
	freed2 := s.run("recover frees it with the Node deleted", func(t *testing.T) { w.recovers(t, "w-2") }, dead)
	back := s.run("undo lifts the taint once the VM is back", w.undo, freed1)
	replaced := s.run("after remove a new VM joins under the same name", w.replace, refused, back, freed2)
	// doctor's errors are compared whole, so these need a cluster that has no others.
	mended := s.run("doctor finds no error in the mended cluster", w.mended, replaced)
	cleared := s.run("doctor names a rejected node-ip and a namesake", w.misregistered, mended)
	s.run("doctor names the DNS deadlock", w.deadlock, cleared)
	s.run("the recovered volumes are on another node", w.handedOver, freed1, freed2)
}

// newWard builds a cluster of cp-1 and more nodes, with changes to its cluster.yaml.
func newWard(t *testing.T, changes string, more ...string) ward {
	l := lab.New(t)
	first := l.Boot(t, "cp-1", testbin.Latest)
	for _, name := range more {
		l.Boot(t, name, testbin.Latest)
	}
	l.Workstation.WriteFile(t, "cluster.yaml", l.ClusterYAML(t, testbin.Latest, changes))
	l.Workstation.CopyTo(t, first.Machine, "cluster.yaml")
	first.WithEnv(lab.Credentials()...).Run(t, "kubeadm-vsphere", "init")
	l.Connect(t, first)
	w := ward{l, startStandInAttacher(t, l)}
	w.join(t, more...)
	return w
}

func (w ward) join(t *testing.T, names ...string) {
	t.Helper()
	var joining []*lab.Process
	for _, name := range names {
		node := w.Node(t, name)
		if strings.HasPrefix(name, "cp-") {
			node.Sh(t, w.Node(t, "cp-1").Run(t, "kubeadm-vsphere", "token", "--control-plane"))
		} else {
			joining = append(joining, node.Start(t, strings.Fields(w.Workstation.Run(t, "kubeadm-vsphere", "token"))...))
		}
	}
	for _, process := range joining {
		if result := process.Wait(t); result.ExitCode != 0 {
			t.Fatal(result)
		}
	}
	for _, node := range w.Nodes() {
		w.WaitUntilReady(t, node.Name)
	}
}

// verdict is what doctor, recover or remove answered.
type verdict struct {
	lab.Result
	VM            string
	SafeToDestroy bool
	Findings      []struct{ Check, Severity, Subject, Message, Fix string }
}

func (w ward) ask(t *testing.T, args ...string) verdict {
	t.Helper()
	v := verdict{Result: w.Workstation.Try(t, append([]string{"kubeadm-vsphere", "-o", "json"}, args...)...)}
	if err := json.Unmarshal([]byte(v.Stdout), &v); err != nil {
		t.Fatalf("%v: %s", args, v.Result)
	}
	return v
}

// is wants exactly these errors, each as "CHECK SUBJECT", and each text in the output.
func (v verdict) is(wanted []string, texts ...string) error {
	var got []string
	for _, finding := range v.Findings {
		if finding.Severity == "error" {
			got = append(got, finding.Check+" "+finding.Subject)
		}
	}
	if fmt.Sprint(got) != fmt.Sprint(wanted) || v.ExitCode != min(len(wanted), 1) {
		return fmt.Errorf("the errors are %q, not %q: %s", got, wanted, v.Result)
	}
	for _, text := range texts {
		if !strings.Contains(v.Output(), text) {
			return fmt.Errorf("nothing says %q: %s", text, v.Result)
		}
	}
	return nil
}

func fatalIf(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// errorIf is for a check that no later step depends on.
func errorIf(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Error(err)
	}
}

func (w ward) waitUntilSilent(t *testing.T, name string) {
	t.Helper()
	w.WaitForNode(t, name, "is missed", func(node *corev1.Node) error {
		if !strings.Contains(fmt.Sprint(node.Spec.Taints), corev1.TaintNodeUnreachable) {
			return fmt.Errorf("its taints are %v", node.Spec.Taints)
		}
		return nil
	})
}

func (w ward) killNodes(t *testing.T) {
	workers := []string{"w-1", "w-2", "w-3"}
	for _, name := range workers {
		w.attacher.claim(t, "data-"+name, name)
	}
	for _, name := range workers {
		w.attacher.waitUntilInUse(t, "data-"+name, name)
	}
	w.Node(t, "w-1").PowerOff(t)
	w.Node(t, "w-2").PowerOff(t)
	w.Kubectl(t, "delete", "node", "w-2")
	w.Node(t, "w-3").Run(t, "systemctl", "stop", "kubelet")

	lab.Consistently(t, time.Minute, "each volume stays where it is", func() error {
		return errors.Join(w.attacher.isOn(t, "data-w-1", "w-1"), w.attacher.isOn(t, "data-w-2", "w-2"), w.attacher.isOn(t, "data-w-3", "w-3"))
	})
	w.waitUntilSilent(t, "w-1")
	w.waitUntilSilent(t, "w-3")
	errorIf(t, w.ask(t, "doctor").is([]string{"volume-stuck w-1", "volume-stuck w-3", "volume-stuck w-2"}, "recover w-1", "recover w-2"))
}

func (w ward) refusedWhileRunning(t *testing.T) {
	state := func() string {
		return w.Kubectl(t, "get", "node/w-3", "pod/data-w-3-on-w-3", "-o", "jsonpath={.items[*].metadata.uid} {..deletionTimestamp}")
	}
	before := state()
	v := w.ask(t, "recover", "w-3", "--yes")
	errorIf(t, v.is([]string{"recover-unsafe w-3"}))
	fatalIf(t, w.attacher.isOn(t, "data-w-3", "w-3"))
	taints := w.Kubectl(t, "get", "node", "w-3", "-o", "jsonpath={.spec.taints}")
	if v.VM != "running" || state() != before || strings.Contains(taints, corev1.TaintNodeOutOfService) {
		t.Errorf("the VM is %q; the Node and pod were %q and are %q; the taints are %s", v.VM, before, state(), taints)
	}
	w.Node(t, "w-3").Run(t, "systemctl", "start", "kubelet")
}

func (w ward) recovers(t *testing.T, name string) {
	volume, start := "data-"+name, time.Now()
	fatalIf(t, w.attacher.isOn(t, volume, name), w.ask(t, "recover", name, "--yes").is(nil), w.attacher.isOff(t, volume, name))
	took := time.Since(start)
	t.Logf("recover %s took %s", name, took)
	if took > 30*time.Second {
		t.Errorf("that is more than 30s")
	}
	w.attacher.claim(t, volume, "cp-1")
}

// handedOver comes late, because the controller manager takes up to a minute to notice the detach from a deleted Node.
func (w ward) handedOver(t *testing.T) {
	lab.Eventually(t, "cp-1 has both volumes", func() error {
		return errors.Join(w.attacher.isOn(t, "data-w-1", "cp-1"), w.attacher.isOn(t, "data-w-2", "cp-1"))
	})
}

func (w ward) undo(t *testing.T) {
	errorIf(t, w.ask(t, "recover", "--undo", "w-1").is([]string{"recover-unsafe w-1"}, "not back"))
	w.Node(t, "w-1").PowerOn(t)
	fatalIf(t, w.ask(t, "recover", "--undo", "w-1").is(nil))
	if taints := fmt.Sprint(w.WaitUntilReady(t, "w-1").Spec.Taints); strings.Contains(taints, corev1.TaintNodeOutOfService) {
		t.Errorf("the taints are %s", taints)
	}
}

func (w ward) replace(t *testing.T) {
	w.Node(t, "w-2").Destroy(t)
	w.WaitUntilReady(t, "w-3")
	errorIf(t, w.ask(t, "remove", "w-3", "--yes").is([]string{"remove-unsafe w-3"}, "data-w-3-on-w-3"), w.attacher.isOn(t, "data-w-3", "w-3"))
	v := w.ask(t, "remove", "w-3", "--yes", "--force")
	fatalIf(t, v.is(nil))
	if !v.SafeToDestroy {
		t.Fatal(v.Result)
	}
	w.Node(t, "w-3").Destroy(t)
	fatalIf(t, w.attacher.isOff(t, "data-w-3", "w-3"))

	successor := w.Boot(t, "w-3", testbin.Latest)
	w.Workstation.Run(t, "kubeadm-vsphere", "apply", "--yes")
	w.join(t, "w-3")
	if got := w.WaitUntilReady(t, "w-3").Spec.ProviderID; got != successor.ProviderID() {
		t.Errorf("the new w-3 has the provider ID %s, want %s", got, successor.ProviderID())
	}
}

func (w ward) mended(t *testing.T) {
	lab.Eventually(t, "the nodes' daemons are back and doctor finds no error", func() error { return w.ask(t, "doctor").is(nil) })
}
