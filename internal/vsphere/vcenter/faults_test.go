package vcenter_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

const nextPage = "ContinueRetrievePropertiesEx"

// before returns faults that take one action ahead of the first call of a method.
func before(method string, action func()) vcsim.Faults {
	once := sync.OnceFunc(action)
	return vcsim.Faults{Before: func(called string) {
		if called == method {
			once()
		}
	}}
}

func TestOutlastsPassingFaults(t *testing.T) {
	for name, faults := range map[string]vcsim.Faults{
		"busy reads":      {Unavailable: 2},
		"busy login":      {Method: "Login", Unavailable: 1},
		"busy tagging":    {Method: "REST", Unavailable: 1, Dropped: 1},
		"busy logout":     {Method: "Logout", Unavailable: 1},
		"dropped replies": {Dropped: 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sim := vcsim.Run(t, small())
			sim.Inject(faults)
			equal(t, "VMs", paths(discover(t, sim, withZones(), vcenter.Query{}, prod).VMs), []string{cp1, w1})
		})
	}
}

func TestLosesNoVMBetweenPages(t *testing.T) {
	sim := vcsim.Run(t, twoPages())
	for name, faults := range map[string]vcsim.Faults{
		"a page is dropped":   {Method: nextPage, Dropped: 1},
		"the session expires": before(nextPage, sim.ExpireSessions),
	} {
		t.Run(name, func(t *testing.T) {
			sim.Inject(faults)
			equal(t, "VMs", len(discover(t, sim, plainCluster(), vcenter.Query{}, prod).VMs), 1001)
		})
	}
}

func TestATwinThatVanishesIsLeftOut(t *testing.T) {
	config := small()
	config.VMs = append(config.VMs, vcsim.VM{Path: "/dc1/vm/copy", UUID: uuid})
	sim := vcsim.Run(t, config)
	var mu sync.Mutex
	reads := 0
	sim.Inject(vcsim.Faults{Before: func(method string) {
		mu.Lock()
		defer mu.Unlock()
		if method == "RetrievePropertiesEx" {
			reads++
			if reads == 4 { // after the tree, the members and the identities
				_ = sim.DeleteVM("/dc1/vm/copy")
			}
		}
	}})
	inventory := discover(t, sim, nil, vcenter.Query{}, prod)
	equal(t, "reads, VMs and others",
		[]int{sim.Usage().Methods["RetrievePropertiesEx"], len(inventory.VMs), len(inventory.Others)}, []int{4, 2, 0})
}

func TestRenewsAnExpiredLogin(t *testing.T) {
	for method, logins := range map[string]int{"CreateContainerView": 3, "RetrievePropertiesEx": 3, "REST": 3} {
		t.Run(method, func(t *testing.T) {
			sim := vcsim.Run(t, small())
			sim.Inject(before(method, sim.ExpireSessions))
			equal(t, "VMs", paths(discover(t, sim, withZones(), vcenter.Query{}, prod).VMs), []string{cp1, w1})
			equal(t, "logins", sim.Usage().Logins, logins)
		})
	}
}

func TestRenewsOnlyOnce(t *testing.T) {
	sim := vcsim.Run(t, small())
	sim.Inject(vcsim.Faults{Before: func(string) { sim.ExpireSessions() }})
	_, err := vcenter.Sessions{open(t, sim, sim.VCenter(prod))}.Discover(t.Context(), nil, vcenter.Query{})
	says(t, err, "NotAuthenticated")
	equal(t, "logins", sim.Usage().Logins, 2)
}

func TestARejectedRenewalIsFinal(t *testing.T) {
	sim := vcsim.Run(t, small())
	sessions := vcenter.Sessions{open(t, sim, sim.VCenter(prod))}
	sim.SetPassword(vcsim.User, "rotated")
	sim.ExpireSessions()
	for range 3 {
		_, err := sessions.Find(t.Context(), uuid)
		if _, ok := errors.AsType[*vcenter.RejectedError](err); !ok {
			t.Errorf("error %v, want a rejection", err)
		}
	}
	equal(t, "logins", sim.Usage().Logins, 2)
}

func TestTheDeadlineHoldsAndTheSessionStillEnds(t *testing.T) {
	for name, faults := range map[string]vcsim.Faults{"hanging": {Hang: true}, "busy for good": {Unavailable: 1000}} {
		t.Run(name, func(t *testing.T) {
			sim := vcsim.Run(t, small())
			sessions := vcenter.Sessions{open(t, sim, sim.VCenter(prod))}
			sim.Inject(faults)
			ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
			defer cancel()
			_, err := sessions.Discover(ctx, nil, vcenter.Query{})
			says(t, err, sim.Address(), "did not answer in time", "--timeout")
			equal(t, "is a time-out", errors.Is(err, context.DeadlineExceeded), true)
		})
	}
}

func TestAnInterruptDuringTheLoginLeavesNoSession(t *testing.T) {
	sim := vcsim.Run(t, small())
	ctx, interrupt := context.WithCancel(t.Context())
	sim.Inject(before("Login", interrupt))
	_, err := vcenter.Connect(ctx, sim.VCenter(prod), nil, sim.Account())
	equal(t, "is cancelled", errors.Is(err, context.Canceled), true)
	equal(t, "logouts and open sessions", []int{sim.Usage().Methods["Logout"], sim.Usage().OpenSessions}, []int{1, 0})
}
