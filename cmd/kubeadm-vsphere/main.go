// Command kubeadm-vsphere discovers a vCenter's topology, renders the
// configuration of a kubeadm cluster from it, and proves the result.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// The first signal lets the command log out and clean up; a second ends it at once.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Run(ctx, cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}, os.Args[1:]))
}
