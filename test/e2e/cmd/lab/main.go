// Command lab is the program behind `make lab`. docs/lab.md describes it.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

func main() {
	lab.ActAsBootLoader()
	nodes := flag.String("nodes", "", "the `names` of the VMs, with spaces between them")
	kubernetes := flag.String("kubernetes", "", "the `version` in cluster.yaml")
	script := flag.String("script", "", "a bash script to run in place of a shell")
	flag.Parse()

	session := lab.Session{Nodes: strings.Fields(*nodes), Kubernetes: *kubernetes, Script: *script}
	if err := session.Validate(); err != nil {
		exit(2, err)
	}
	ctx := untilSignal()
	status, err := session.Run(ctx)
	switch {
	case err != nil && ctx.Err() != nil:
		exit(130, err)
	case err != nil:
		exit(1, err)
	case status != 0:
		exit(status, fmt.Errorf("the script ended with status %d", status))
	}
}

// untilSignal ends at the first signal. No later one, nor a closed pipe, ends the program before it has cleaned up.
func untilSignal() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go func() {
		<-signals
		cancel(lab.ErrInterrupted)
	}()
	return ctx
}

func exit(status int, err error) {
	fmt.Fprintln(os.Stderr, "lab:", err)
	os.Exit(status)
}
