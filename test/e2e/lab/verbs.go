package lab

import (
	"context"
	_ "embed"
	"fmt"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// labCommand is the workstation's `lab`. It posts to verbsAddress, which no other machine reaches.
//
//go:embed scripts/lab
var labCommand string

var verbsAddress = netip.MustParseAddrPort("127.0.0.1:7000")

// serveVerbs carries out the workstation's `lab` command, and follows nodes that shut themselves down, until t ends.
func (l *Lab) serveVerbs(t T) {
	t.Helper()
	var turn sync.Mutex
	ctx, cancel := context.WithCancelCause(t.Context())
	inTurn := func(do func(T)) error {
		turn.Lock()
		defer turn.Unlock()
		return attempt(ctx, func(t T) {
			stopIfInterrupted(t)
			for _, node := range l.Nodes() {
				node.followShutdown(t)
			}
			do(t)
		})
	}
	// What is under way must end before the lab does, or it could boot a machine that nobody halts.
	t.Cleanup(func() {
		cancel(ErrInterrupted)
		turn.Lock()
		defer turn.Unlock()
	})
	go wait.UntilWithContext(ctx, func(context.Context) {
		if err := inTurn(func(T) {}); err != nil && ctx.Err() == nil {
			t.Logf("after a node shut itself down: %v", err)
		}
	}, time.Second)
	l.serve(l.listenAt(t, verbsAddress), http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		verb, name := request.PostFormValue("verb"), request.PostFormValue("name")
		if err := inTurn(func(t T) { l.runVerb(t, verb, name) }); err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		fmt.Fprint(w, "done")
	}))
	l.Workstation.WriteFile(t, "/usr/local/bin/lab", labCommand)
}

func (l *Lab) runVerb(t T, verb, name string) {
	if verb == "add" {
		must(t, validateNodeName(name))
		l.BootSpec(t, NodeSpec{Name: name, Bare: true})
		return
	}
	node := l.Node(t, name)
	vm, _ := l.VCenter.VM(node.Path)
	switch {
	case verb == "power-off":
		node.PowerOff(t)
	case verb == "wipe":
		node.Wipe(t)
	case verb == "hang" && vm.PoweredOff:
		t.Fatalf("%s is powered off: run `lab power-on %[1]s` first", name)
	case verb == "hang":
		node.Crash(t)
	case verb == "power-on" && vm.PoweredOff:
		node.PowerOn(t)
	case verb == "power-on" && node.running():
		node.waitForSSH(t)
	case verb == "power-on":
		t.Fatalf("%s is on, and hangs: run `lab power-off %[1]s` first", name)
	default:
		t.Fatalf("there is no verb %q", verb)
	}
}
