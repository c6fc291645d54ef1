//go:build realbin

package clusterlock

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
)

// shortLease keeps the tests quick, and is long enough for a busy machine to renew.
const shortLease = 3 * time.Second

// site is a real API server with the Nodes w-1 and w-2.
type site struct {
	*testing.T
	admin      *kube.Client
	kubeconfig string
}

func TestAgainstAnAPIServer(t *testing.T) {
	kubeconfig := testbin.APIServer(t)
	admin, err := kube.Connect(kubeconfig, "")
	must(t, err)
	for name, scenario := range map[string]func(site){
		"each command keeps out those that it must":          whoKeepsOutWhom,
		"a refusal says who, where, when and what to do":     refusalNamesTheHolder,
		"of those that start at once, one goes on":           oneOfManyWins,
		"a rerun takes over from a silent run, which stops":  rerunTakesOver,
		"an upgrade's hold outlasts an unfinished removal":   upgradeOutlastsRemoval,
		"two that died in their upgrades can be removed":     twoDeadNodes,
		"an API server that is away is no loss":              outageIsNoLoss,
		"a run that is interrupted gives the lock back":      interruptedRunReleases,
		"a dry run takes and reports nothing":                dryRunTakesNothing,
		"a worker needs only its kubelet's credential":       workerWithItsOwnCredential,
		"a worker and a rollout that cross never both go on": crossingStarts,
	} {
		t.Run(name, func(t *testing.T) {
			s := site{t, admin, kubeconfig}
			s.reset()
			scenario(s)
		})
	}
}

func (s site) reset() {
	ctx, nodes := s.Context(), s.admin.CoreV1().Nodes()
	theLock := metav1.ListOptions{FieldSelector: "metadata.name=kubeadm-vsphere-upgrade"}
	must(s.T, s.admin.CoordinationV1().Leases("kube-system").DeleteCollection(ctx, metav1.DeleteOptions{}, theLock))
	must(s.T, nodes.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	for _, name := range []string{"w-1", "w-2"} {
		_, err := nodes.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		must(s.T, err)
	}
}

// take starts a command of any kind, whose lock is released when the test ends.
func (s site) take(client *kube.Client, gate *change.Gate, holder Holder) (*Lock, error) {
	if holder.Node != "" {
		return nil, BeginUpgrade(s.Context(), client, gate, holder)
	}
	lock, err := acquire(s.Context(), client, gate, holder, shortLease)
	s.Cleanup(func() { must(s.T, lock.Release(s.Context())) })
	return lock, err
}

func (s site) hold(client *kube.Client, gate *change.Gate, holder Holder) *Lock {
	s.Helper()
	lock, err := s.take(client, gate, holder)
	must(s.T, err)
	return lock
}

// outcome is the check that refuses, or else the error.
func outcome(err error) string {
	if refusal, ok := errors.AsType[*bootstrap.Refusal](err); ok {
		return refusal.Findings[0].Check
	} else if err != nil {
		return err.Error()
	}
	return "ok"
}

func (s site) expectTake(client *kube.Client, gate *change.Gate, holder Holder, want string) {
	s.Helper()
	if _, err := s.take(client, gate, holder); outcome(err) != want {
		s.Fatalf("%s %s: got %v, want %s", holder.Command, holder.Node, err, want)
	}
}

func (s site) expectHolders(want string) {
	s.Helper()
	holders, err := Holders(s.Context(), s.admin)
	must(s.T, err)
	var got []string
	for _, holder := range holders {
		got = append(got, strings.TrimSpace(holder.Command+" "+holder.Node))
	}
	if strings.Join(got, ", ") != want {
		s.Fatalf("the holders are %q, want %q", got, want)
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// flakyClient cannot reach the API server while away is set.
func (s site) flakyClient() (client *kube.Client, away *atomic.Bool) {
	config, away := rest.CopyConfig(s.admin.Config), &atomic.Bool{}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if away.Load() {
				return nil, errors.New("no route to the API server")
			}
			return next.RoundTrip(request)
		})
	})
	client, err := kube.ForConfig(config)
	must(s.T, err)
	return client, away
}

func whoKeepsOutWhom(s site) {
	const locked, upgrading = "cluster-locked", "upgrade-under-way"
	rollout, controlPlane, worker := ForRollout(), ForUpgrade("cp-1", false), ForUpgrade("w-1", true)
	for _, c := range []struct {
		first, second Holder
		want          string
	}{
		{rollout, rollout, locked},
		{rollout, ForRemoval("w-1", true), locked},
		{rollout, controlPlane, locked},
		{rollout, worker, locked},
		{ForRemoval("w-1", false), ForRemoval("w-1", false), locked},
		{ForRemoval("w-1", false), ForRemoval("w-2", true), locked},
		{ForRemoval("w-1", false), worker, locked},
		{controlPlane, controlPlane, "ok"},
		{controlPlane, worker, "ok"},
		{controlPlane, ForUpgrade("cp-2", false), upgrading},
		{controlPlane, rollout, upgrading},
		{controlPlane, ForRemoval("cp-1", false), upgrading},
		{controlPlane, ForRemoval("cp-2", true), upgrading},
		{controlPlane, ForRemoval("cp-1", true), "ok"},
		{worker, worker, "ok"},
		{worker, ForUpgrade("w-2", true), "ok"},
		{worker, controlPlane, "ok"},
		{worker, rollout, upgrading},
		{worker, ForRemoval("w-1", false), upgrading},
		{worker, ForRemoval("w-2", false), upgrading},
		{worker, ForRemoval("w-2", true), "ok"},
		{worker, ForRemoval("w-1", true), "ok"},
	} {
		s.Run(fmt.Sprint(c.first.Command, c.first.Node, " then ", c.second.Command, c.second.Node), func(t *testing.T) {
			s := site{t, s.admin, s.kubeconfig}
			s.reset()
			s.hold(s.admin, &change.Gate{}, c.first)
			s.expectTake(s.admin, &change.Gate{DryRun: true}, c.second, c.want)
			s.expectTake(s.admin, &change.Gate{}, c.second, c.want)
		})
	}
}

func refusalNamesTheHolder(s site) {
	s.Setenv("SUDO_USER", "ann")
	machine, err := os.Hostname()
	must(s.T, err)
	for holder, want := range map[Holder][]string{
		ForRemoval("w-2", false):  {"`kubeadm-vsphere remove w-2` again", "kubectl -n kube-system delete lease kubeadm-vsphere-upgrade"},
		ForUpgrade("cp-1", false): {"kubeadm-vsphere remove cp-1", "kubectl -n kube-system delete lease kubeadm-vsphere-upgrade"},
		ForUpgrade("w-1", true):   {"upgrade restore", "kubectl annotate node w-1 kubeadm-vsphere.dev/upgrading-"},
	} {
		s.reset()
		s.hold(s.admin, &change.Gate{}, holder)
		findings, err := Check(s.Context(), s.admin, ForRollout())
		must(s.T, err)
		for _, text := range append(want, "started by ann on "+machine+" at 20") {
			if len(findings) != 1 || !strings.Contains(findings[0].Message+findings[0].Fix, text) {
				s.Errorf("want one finding with %q, got %v", text, findings)
			}
		}
	}
}

func oneOfManyWins(s site) {
	holders := []Holder{ForRollout(), ForRollout(), ForRemoval("w-1", false), ForUpgrade("cp-1", false), ForUpgrade("cp-2", false)}
	var running sync.WaitGroup
	var winners atomic.Int32
	for _, holder := range holders {
		running.Go(func() {
			switch _, err := s.take(s.admin, &change.Gate{}, holder); outcome(err) {
			case "ok":
				winners.Add(1)
			case "cluster-locked", "upgrade-under-way":
			default:
				s.Error(err)
			}
		})
	}
	running.Wait()
	if winners.Load() != 1 {
		s.Errorf("%d went on", winners.Load())
	}
}

func rerunTakesOver(s site) {
	client, away := s.flakyClient()
	gate := &change.Gate{}
	silent := s.hold(client, gate, ForRollout())
	drain, cancel := silent.Context(s.Context())
	defer cancel()
	away.Store(true)
	time.Sleep(shortLease / 5) // a renewal may be on its way

	s.expectTake(s.admin, &change.Gate{}, ForRemoval("w-1", true), "cluster-locked")
	start := time.Now()
	s.hold(s.admin, &change.Gate{}, ForRollout())
	if waited := time.Since(start); waited < shortLease {
		s.Errorf("it took over after %s", waited)
	}

	away.Store(false)
	if err := gate.Do("change", func() error { return nil }); !errors.Is(err, ErrLost) {
		s.Errorf("the next change: got %v", err)
	}
	<-drain.Done()
	if !errors.Is(context.Cause(drain), ErrLost) {
		s.Errorf("a change under way: got %v", context.Cause(drain))
	}
	must(s.T, silent.Release(s.Context()))
	s.expectHolders("kubelet rollout")
}

func upgradeOutlastsRemoval(s site) {
	upgrade, removal := ForUpgrade("cp-1", false), ForRemoval("cp-1", true)
	upgrade.User, upgrade.Since = "ann", sampleTime
	s.hold(s.admin, &change.Gate{}, upgrade)
	expectUpgradeHolds := func() {
		s.Helper()
		s.expectTake(s.admin, &change.Gate{}, ForUpgrade("cp-2", false), "upgrade-under-way")
		if holders, err := Holders(s.Context(), s.admin); err != nil || len(holders) != 1 || holders[0] != upgrade {
			s.Fatalf("got %+v, %v; want %+v", holders, err, upgrade)
		}
	}
	must(s.T, s.hold(s.admin, &change.Gate{}, removal).Release(s.Context()))
	expectUpgradeHolds()

	// One is killed, and its rerun is aborted.
	s.hold(s.admin, &change.Gate{}, removal).end(nil)
	time.Sleep(shortLease / 5) // a renewal may be on its way
	s.expectTake(s.admin, &change.Gate{}, ForUpgrade("cp-2", false), "cluster-locked")
	must(s.T, s.hold(s.admin, &change.Gate{}, removal).Release(s.Context()))
	expectUpgradeHolds()

	finished := s.hold(s.admin, &change.Gate{}, removal)
	finished.NodeGone()
	must(s.T, finished.Release(s.Context()))
	s.expectHolders("")
}

func twoDeadNodes(s site) {
	for _, first := range []Holder{ForUpgrade("w-1", true), ForUpgrade("cp-1", false)} {
		s.reset()
		s.hold(s.admin, &change.Gate{}, first)
		s.hold(s.admin, &change.Gate{}, ForUpgrade("w-2", true))
		s.expectTake(s.admin, &change.Gate{}, ForRemoval(first.Node, true), "ok")
	}
}

func outageIsNoLoss(s site) {
	client, away := s.flakyClient()
	gate := &change.Gate{}
	s.hold(client, gate, ForRollout())
	away.Store(true)
	time.AfterFunc(shortLease+time.Second, func() { away.Store(false) })
	must(s.T, gate.Do("change", func() error {
		if away.Load() {
			return errors.New("it did not wait")
		}
		return nil
	}))
	s.expectTake(s.admin, &change.Gate{}, ForRollout(), "cluster-locked")
}

func interruptedRunReleases(s site) {
	ctx, interrupt := context.WithCancel(s.Context())
	lock, err := Acquire(ctx, s.admin, &change.Gate{}, ForRollout())
	interrupt()
	must(s.T, err)
	s.expectHolders("kubelet rollout")
	must(s.T, lock.Release(ctx))
	s.expectHolders("")
}

func dryRunTakesNothing(s site) {
	var report strings.Builder
	lock := s.hold(s.admin, &change.Gate{DryRun: true, Report: &report}, ForRollout())
	s.expectHolders("")
	must(s.T, lock.Release(s.Context()))
	if report.Len() > 0 {
		s.Errorf("it reports: %s", &report)
	}
}

func workerWithItsOwnCredential(s site) {
	config := rest.CopyConfig(s.admin.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: "system:node:w-1", Groups: []string{"system:nodes"}}
	kubelet, err := kube.ForConfig(config)
	must(s.T, err)
	worker := ForUpgrade("w-1", true)
	s.hold(s.admin, &change.Gate{}, ForRollout())

	findings, err := Check(s.Context(), kubelet, worker)
	if err != nil || len(findings) != 1 || findings[0].Check != "not-checked" {
		s.Fatalf("without the grant: got %v, %v", findings, err)
	}
	s.hold(kubelet, &change.Gate{}, worker)
	s.expectHolders("kubelet rollout, upgrade w-1")
	must(s.T, EndUpgrade(s.Context(), kubelet, &change.Gate{}, worker))

	grant := exec.CommandContext(s.Context(), testbin.Path(s, testbin.Latest, "kubectl"), "--kubeconfig", s.kubeconfig,
		"--cache-dir", s.TempDir(), "create", "--validate=false", "-f", "../../../addons/base/namespace/lock-rbac.yaml")
	if output, err := grant.CombinedOutput(); err != nil {
		s.Fatalf("%v: %s", err, output)
	}
	must(s.T, keepTrying(s.Context(), time.Minute, func(ctx context.Context) error {
		_, err := getLease(ctx, kubelet)
		return err
	}))
	s.expectTake(kubelet, &change.Gate{}, worker, "cluster-locked")
	s.expectHolders("kubelet rollout")
}

func crossingStarts(s site) {
	// before lets a rival start between a command's look and its write.
	before := func(rival Holder) *change.Gate {
		start := sync.OnceFunc(func() { s.hold(s.admin, &change.Gate{}, rival) })
		return &change.Gate{Before: func(string) error {
			start()
			return nil
		}}
	}
	s.expectTake(s.admin, before(ForUpgrade("w-1", true)), ForRollout(), "upgrade-under-way")
	s.expectHolders("upgrade w-1")
	s.reset()
	s.expectTake(s.admin, before(ForRollout()), ForUpgrade("w-1", true), "cluster-locked")
	s.expectHolders("kubelet rollout")
}
