//go:build realbin

package recovery

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

type listener func(line []byte)

func (l listener) Write(line []byte) (int, error) { l(line); return len(line), nil }

// onProgress calls then for each line with some text.
func onProgress(text string, then func()) *term.Progress {
	return term.NewProgress(listener(func(line []byte) {
		if bytes.Contains(line, []byte(text)) {
			then()
		}
	}))
}

func (s *stage) newWatcher() *Watcher {
	return &Watcher{
		Client: s.watcher, Finder: s.sessions, Gate: &change.Gate{},
		Interval: 50 * time.Millisecond, Grace: 2 * time.Minute, MaxDown: 34,
	}
}

// passAt makes a pass at some minutes of the watcher's own clock.
func (s *stage) passAt(w *Watcher, minutes ...int) {
	s.Helper()
	for _, minute := range minutes {
		s.must(w.pass(s.Context(), time.Date(2026, 3, 1, 12, minute, 0, 0, time.UTC)))
	}
}

func (s *stage) expectEvents(want string) {
	s.Helper()
	events, err := s.admin.CoreV1().Events("default").List(s.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=w-1"})
	s.must(err)
	var reasons []string
	for _, event := range events.Items {
		reasons = append(reasons, event.Reason)
	}
	slices.Sort(reasons)
	if strings.Join(reasons, " ") != want {
		s.Errorf("the Events are %v, want %s", reasons, want)
	}
}

func watcherActsAfterGrace(s *stage) {
	w := s.newWatcher()
	s.passAt(w, 0, 1)
	s.must(s.sim.PowerOn(vmPath)) // a restart begins the period anew
	s.passAt(w, 2)
	s.must(s.sim.PowerOff(vmPath))
	s.passAt(w, 3, 4)
	s.expect(untouched)

	s.passAt(w, 5)
	s.expect("tainted node, pod web, attachment")
	s.detach()
	s.passAt(w, 6, 7)

	s.must(s.sim.PowerOn(vmPath))
	s.setReady("w-1", corev1.ConditionTrue)
	s.passAt(w, 8, 9)
	s.expect("node, pod web")
	s.expectEvents("BackInService Recovering RecoveryPending RecoveryPending RecoveryRefused VolumesReleased")

	if ids, err := s.admin.NodeIDs(s.Context()); err != nil || ids["w-2"] != "vsphere://"+otherUUID || len(ids) != 2 {
		s.Errorf("vsphere-nodes holds %v, %v", ids, err)
	}
}

func watcherPauses(s *stage) {
	w := s.newWatcher()
	s.setReady("w-2", corev1.ConditionUnknown)
	s.passAt(w, 0, 10, 20)
	s.expectEvents("RecoveryPaused")

	s.setReady("w-2", corev1.ConditionTrue)
	s.passAt(w, 21)
	s.expect(untouched) // the pause does not count toward the grace period

	s.must(s.admin.CoreV1().Nodes().Delete(s.Context(), "w-1", metav1.DeleteOptions{}))
	s.passAt(w, 23)
	s.expect("pod web, detaching attachment")
}

func watcherLeavesOtherTaints(s *stage) {
	r := &Recovery{Target: s.target()}
	s.must(s.run(r.Taint, r.DeletePods))
	s.detach()
	s.must(s.sim.PowerOn(vmPath))
	s.setReady("w-1", corev1.ConditionTrue)
	s.passAt(s.newWatcher(), 0, 10)
	s.expect("tainted node, pod web")
}

func oneWatcherActs(s *stage) {
	var running sync.WaitGroup
	defer running.Wait()
	start := func(grace time.Duration, until string) (stop func()) {
		ctx, cancel := context.WithTimeout(s.Context(), 3*time.Minute)
		said := make(chan struct{})
		w := s.newWatcher()
		w.Grace, w.Progress = grace, onProgress(until, sync.OnceFunc(func() { close(said) }))
		running.Go(func() {
			if err := w.Run(ctx); err != nil {
				s.Error(err)
			}
		})
		select {
		case <-said:
		case <-ctx.Done():
			s.Errorf("the watcher never said %q", until)
		}
		return cancel
	}
	stopPatient := start(time.Hour, "RecoveryPending")
	defer stopPatient()
	defer start(0, "waiting for Lease")()
	for range 20 {
		time.Sleep(100 * time.Millisecond)
		s.expect(untouched)
	}

	stopPatient()
	for deadline := time.Now().Add(2 * time.Minute); s.state() != "tainted node, pod web, attachment" && time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond)
	}
	s.expect("tainted node, pod web, attachment")
}

func watcherStopsOnRejection(s *stage) {
	s.sim.SetPassword(vcsim.User, "rotated")
	s.sim.ExpireSessions()
	s.sim.ResetUsage()
	ctx, cancel := context.WithTimeout(s.Context(), 3*time.Minute)
	defer cancel()
	if err := s.newWatcher().Run(ctx); !vcenter.IsRejected(err) || s.sim.Usage().Logins != 1 {
		s.Errorf("got %v after %d logins", err, s.sim.Usage().Logins)
	}
	s.expect(untouched)
}
