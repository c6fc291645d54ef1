// Command bench times `kubeadm-vsphere render` against a simulated vCenter,
// beside two reference clients, and prints the tables of docs/performance.md.
package main

import (
	"context"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/stopwatch"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

const nodesFolder = "/dc1/vm/k8s/prod"

func main() {
	stopwatch.ActAsParent()
	program := flag.String("program", "bin/kubeadm-vsphere", "the binary to time")
	rounds := flag.Int("rounds", 3, "how often to run each client; the median by time is printed")
	flag.Parse()
	path, err := filepath.Abs(*program)
	if err == nil {
		b := bench{program: path, rounds: max(*rounds, 1)}
		fmt.Println(stopwatch.Conditions(b.rounds))
		if err = b.compare(); err == nil {
			err = b.scale()
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

type bench struct {
	program string
	rounds  int
}

// sample is one run of a client. CPU and PeakMiB are known only for a process of its own.
type sample struct {
	stopwatch.Usage
	Calls int
}

type client func(context.Context, *vcsim.Server) (sample, error)

func (b bench) compare() error {
	medians, err := b.measure(1000, 3000, 20*time.Millisecond, b.render(""), timed(readInBulk), timed(lookUpEach(1000)))
	if err != nil {
		return err
	}
	render, bulk, each := medians[0], medians[1], medians[2]
	fmt.Print("\n| 1000 nodes among 3000 VMs, 20 ms a call | Calls | Time | Against the bulk read |\n|---|--:|--:|--:|\n")
	row := func(name string, s sample) {
		fmt.Printf("| %s | %d | %.2f s | %.2f |\n", name, s.Calls, s.Time.Seconds(), s.Time.Seconds()/bulk.Time.Seconds())
	}
	row("A look-up for each node", each)
	row("One bulk read, its data unused", bulk)
	row("`render`", render)
	fmt.Printf("\n`render` is %.1f times as fast as the look-ups, in %d MiB.\n", each.Time.Seconds()/render.Time.Seconds(), render.PeakMiB)
	return nil
}

func (b bench) scale() error {
	fmt.Print("\n| `render`, no delay | Calls | Time | Its own CPU time | Peak memory |\n|---|--:|--:|--:|--:|\n")
	for _, nodes := range []int{500, 5000} {
		medians, err := b.measure(nodes, 4*nodes, 0, b.render(""), b.render(zonesAndCSI))
		if err != nil {
			return err
		}
		for i, with := range []string{"", ", with zones and CSI"} {
			s := medians[i]
			fmt.Printf("| %d nodes among %d VMs%s | %d | %.2f s | %.2f s | %d MiB |\n",
				nodes, 4*nodes, with, s.Calls, s.Time.Seconds(), s.CPU.Seconds(), s.PeakMiB)
		}
	}
	return nil
}

// measure lets the clients take turns, so that a change in the machine's load falls on all alike.
func (b bench) measure(nodes, vms int, latency time.Duration, clients ...client) (medians []sample, err error) {
	tags := map[string]map[string]string{"/dc1": {"region": "eu"}, "/dc1/host/compute": {"zone": "eu-a"}}
	sim, err := vcsim.Start(vcsim.Config{Tags: tags, VMs: slices.Concat(
		vcsim.Fleet(nodesFolder+"/node-", nodes, netip.MustParsePrefix("198.18.0.0/16")),
		vcsim.Fleet("/dc1/vm/others/app-", vms-nodes, netip.MustParsePrefix("198.19.0.0/16")),
	)})
	if err != nil {
		return nil, err
	}
	defer sim.Close()
	sim.Inject(vcsim.Faults{Latency: latency})

	samples := make([][]sample, len(clients))
	for range b.rounds {
		for i, run := range clients {
			runtime.GC() // the simulator's garbage is not the next client's to pay for
			sim.ResetUsage()
			s, err := run(context.Background(), sim)
			if err != nil {
				return nil, err
			}
			s.Calls = sim.Usage().Calls
			samples[i] = append(samples[i], s)
		}
	}
	for _, runs := range samples {
		medians = append(medians, stopwatch.Median(runs))
	}
	return medians, nil
}
