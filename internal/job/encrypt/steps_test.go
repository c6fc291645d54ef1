package encrypt

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/encryption"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/staticpod"
)

type keys = encryption.Keys

func (c *cluster) expectSettled(sequence int) {
	c.t.Helper()
	for _, name := range c.names {
		if got := c.keys(name); len(got) != 1 || got[0].Sequence() != sequence || got[0] != c.etcd["a"] {
			c.t.Errorf("%s has %v, and etcd %v", name, got, c.etcd)
		}
	}
	if config := c.kubeadmConfig(); !c.flagged() || !strings.Contains(config, "name: v") {
		c.t.Errorf("kubeadm-config is\n%s", config)
	}
	if left := c.plan(TurnOn).Steps; len(left) > 0 {
		c.t.Errorf("still to do: %v", left)
	}
}

func (c *cluster) takeAll(steps ...Step) {
	c.t.Helper()
	for _, step := range steps {
		c.must(c.take(step))
	}
}

func (c *cluster) expectUnsafe(step Step, says string) {
	c.t.Helper()
	before := hosttest.Files(c.t, c.hosts[step.Node], "/")
	refusal, refused := errors.AsType[*bootstrap.Refusal](c.take(step))
	if !refused || refusal.Findings[0].Check != "encryption-unsafe" || !strings.Contains(fmt.Sprint(refusal.Findings), says) {
		c.t.Errorf("%v: got %v, want a refusal with %q", step, refusal, says)
	}
	if fmt.Sprint(before) != fmt.Sprint(hosttest.Files(c.t, c.hosts[step.Node], "/")) {
		c.t.Errorf("%v has changed the node", step)
	}
}

// Planning anew after each step is what a kill there leads to.
func TestEverySecretIsReadableAfterEveryStepAndAnyRunResumes(t *testing.T) {
	t.Parallel()
	c := newCluster(t, keys{plain}, keys{plain}, keys{plain})
	const want = "add-key cp-1, add-key cp-2, add-key cp-3, use-key cp-1, use-key cp-2, use-key cp-3, rewrite cp-1, " +
		"retire-key cp-1, retire-key cp-2, retire-key cp-3"
	for round, goal := range []Goal{TurnOn, Rotate} {
		var taken []string
		for len(taken) < 10 {
			steps := c.plan(goal).Steps
			if steps[0].Action == Rewrite && c.etcd["a"].Sequence() > round { // only etcd shows that this is done
				c.takeAll(steps[0])
				steps = steps[1:]
			}
			c.takeAll(steps[0])
			taken = append(taken, string(steps[0].Action)+" "+steps[0].Node)
			c.must(c.unreadable())
			if goal == TurnOn && c.flagged() != (len(taken) > 3) {
				t.Errorf("after %v, kubeadm-config is\n%s", taken, c.kubeadmConfig())
			}
		}
		if got := strings.Join(taken, ", "); got != want {
			t.Errorf("took %s", got)
		}
		c.expectSettled(round + 1)
	}
	for _, name := range c.names {
		if retired, err := encryption.ReadRetired(c.hosts[name]); err != nil || len(retired) != 1 || retired[0].Name.Sequence() != 1 {
			t.Errorf("%s has retired %v, %v", name, retired, err)
		}
	}
	if _, err := c.client.CoreV1().Secrets("kube-system").Get(t.Context(), "kubeadm-certs", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("the handover is still there: %v", err)
	}
}

// These are what an upgrade leaves in the middle of a change, which drops the annotations, and what a plain kubeadm join does.
func TestControlPlanesThatDifferAreMended(t *testing.T) {
	t.Parallel()
	for _, start := range [][]keys{
		{{one}, {plain}}, {{plain}, {one}}, {{two}, {one}}, {{two, one}, {one, two}}, {{two}, {two, one}}, {{one}, {one, two}},
	} {
		t.Run(fmt.Sprint(lists.Map(start, func(k keys) []int { return lists.Map(k.Names(), encryption.Name.Sequence) })), func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, start...)
			c.takeAll(c.plan(Keep).Steps...)
			c.expectSettled(slices.Concat(start...).Newest().Name.Sequence())
		})
	}
}

func TestAStepOutOfTurnIsRefused(t *testing.T) {
	t.Parallel()
	c := newCluster(t, keys{one}, keys{one})
	c.takeAll(Step{AddKey, "cp-1", ""})
	c.expectUnsafe(Step{AddKey, "cp-2", ""}, "is in another change of keys")
	c.expectUnsafe(Step{UseKey, "cp-1", ""}, "may be unable to read")
	c.expectUnsafe(Step{RetireKey, "cp-1", ""}, "is not known to write with")
	c.takeAll(Step{AddKey, "cp-2", "cp-1"}, Step{UseKey, "cp-1", ""})
	c.expectUnsafe(Step{Rewrite, "cp-1", ""}, "may still write")
	c.expectUnsafe(Step{RetireKey, "cp-1", ""}, "may still write")
	c.takeAll(Step{UseKey, "cp-2", ""})
	c.expectUnsafe(Step{RetireKey, "cp-1", ""}, "default/a with "+string(one.Name))

	c.denied = true
	if got := fmt.Sprint(c.take(Step{Rewrite, "cp-1", ""})); !strings.Contains(got, "default/a") || !strings.Contains(got, "webhook") {
		t.Errorf("a Secret that cannot be written gives %s", got)
	}
	c.denied = false
	c.takeAll(Step{Rewrite, "cp-1", ""}, Step{RetireKey, "cp-1", ""})
	c.expectUnsafe(Step{AddKey, "cp-1", ""}, "is in another change of keys")
	c.addNode("cp-3")
	c.expectUnsafe(Step{RetireKey, "cp-2", ""}, "no API server's pod")
}

func TestAnAPIServerThatFailsGetsItsKeysBack(t *testing.T) {
	t.Parallel()
	c := newCluster(t, keys{one, two})
	c.runtimes["cp-1"].Crash = func(pod *corev1.Pod) string { return pod.Annotations[encryption.Annotation] }
	undone, failed := errors.AsType[*staticpod.UndoneError](c.take(Step{UseKey, "cp-1", ""}))
	if !failed || undone.Restore != nil || !slices.Equal(c.keys("cp-1"), keys{one, two}.Names()) {
		t.Errorf("got %v, and the keys %v", undone, c.keys("cp-1"))
	}
}

func TestAKeyWhoseFlagWasLostIsUsedAgain(t *testing.T) {
	t.Parallel()
	c := newCluster(t, keys{one})
	hosttest.Write(t, c.hosts["cp-1"], map[string]string{host.APIServerManifest: fmt.Sprintf(apiServer, "--v=2")})
	c.takeAll(c.plan(TurnOn).Steps...)
	if got := c.keys("cp-1"); !slices.Equal(got, []encryption.Name{one.Name}) {
		t.Errorf("got %v", got)
	}

	c = newCluster(t, keys{plain})
	hosttest.Write(t, c.hosts["cp-1"], map[string]string{"/etc/kubernetes/pki/encryption-config.yaml": "kind: Mine"})
	c.expectUnsafe(Step{AddKey, "cp-1", ""}, "would be overwritten")
}

func TestWhatCannotBeMendedIsRefused(t *testing.T) {
	has := func(k ...encryption.Key) Member { return Member{"cp", encryption.State{Keys: keys(k).Names()}} }
	own := Member{"cp", encryption.State{Unknown: "it has its own"}}
	for _, c := range []struct {
		members []Member
		goal    Goal
		check   string
	}{
		{[]Member{has(one), has(encryption.Generate(encryption.Identity))}, Keep, "encryption-unsafe"},
		{[]Member{has(two, one), has(three)}, Rotate, "encryption-unsafe"},
		{[]Member{has(one), own}, Keep, "encryption-unsafe"},
		{[]Member{own}, TurnOn, "encryption-unsafe"},
		{[]Member{has(plain)}, Rotate, "change-unsupported"},
		{[]Member{own, has(plain)}, Keep, ""},
		{[]Member{has(one), has(one)}, Keep, ""},
	} {
		plan, findings := Decide(c.members, c.goal, true)
		got := strings.Join(lists.Map(findings, func(f bootstrap.Finding) string { return f.Check }), ",")
		if got != c.check || len(plan.Steps) > 0 {
			t.Errorf("%v: got %v and %v", c.members, findings, plan)
		}
	}
}

func TestAStoredValueNamesItsKey(t *testing.T) {
	for value, want := range map[string]encryption.Name{
		"k8s\x00\n\x0c": "identity", "k8s:enc:secretbox:v1:key-1-ab:x:y": "key-1-ab", "k8s:enc:aescbc:v1:key-1-ab:x": "another provider",
	} {
		if got := keyOf([]byte(value)); got != want {
			t.Errorf("%q gives %s", value, got)
		}
	}
}
