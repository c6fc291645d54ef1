package lab

import (
	"fmt"
	"os"
	"sync"
	"testing"
)

// SharedLab is a lab that the first scenario to ask for it builds, and that later ones reuse.
// A scenario leaves it as it found it, so that each also passes alone and in any order.
type SharedLab struct {
	// Name is used for the lab's folder.
	Name string
	// Build turns an empty lab into what the scenarios expect. It must not register clean-ups.
	Build func(t testing.TB, l *Lab)

	once  sync.Once
	lab   *Lab
	ready bool
}

// sharedLabs holds the *Lab values that Main removes.
var sharedLabs sync.Map

// Get returns the lab, building it first if no scenario has.
func (s *SharedLab) Get(t testing.TB) *Lab {
	t.Helper()
	s.once.Do(func() {
		s.lab = &Lab{}
		sharedLabs.Store(s.lab, nil)
		s.lab.start(t, s.Name)
		defer func() {
			if !s.ready {
				s.lab.afterTest(t)
			}
		}()
		s.Build(t, s.lab)
		s.ready = true
	})
	if !s.ready {
		t.Fatalf("the shared lab %q could not be built: see the first scenario that failed", s.Name)
	}
	t.Cleanup(func() { s.lab.afterTest(t) })
	return s.lab
}

// Main is the TestMain of every package that starts a lab.
func Main(m *testing.M) {
	ActAsBootLoader()
	status := m.Run()
	for l := range sharedLabs.Range {
		if err := l.(*Lab).close(); err != nil {
			fmt.Fprintln(os.Stderr, "removing a shared lab:", err)
			status = 1
		}
	}
	os.Exit(status)
}
