package phases_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

// A cluster as a value, and a saved topology in place of vCenter. Without Topology, the run reads vCenter with Accounts.
func Example() {
	cluster, err := bootstrap.Load("../examples/minimal/cluster.yaml")
	if err != nil {
		log.Fatal(err)
	}
	run := &phases.DiscoverRun{Options: phases.Options{Cluster: cluster, Topology: "../examples/minimal/topology.yaml"}}
	defer run.Close()
	if err := phases.Discover().Run(context.Background(), run, nil); err != nil {
		log.Fatal(err)
	}
	for _, node := range run.Result.Nodes {
		fmt.Println(node.Name, node.Role, node.IPs)
	}
	// Output:
	// cp-1 control-plane [192.0.2.11]
	// w-1 worker [192.0.2.21]
}

// A finding of severity error stops a run with a refusal, which holds all that was found.
func ExampleCheck() {
	cluster, err := bootstrap.Load("../examples/minimal/cluster.yaml")
	if err != nil {
		log.Fatal(err)
	}
	topology, err := bootstrap.LoadTopology("../examples/minimal/topology.yaml", cluster)
	if err != nil {
		log.Fatal(err)
	}
	topology.VCenters[0].VMs[1].Power = bootstrap.PoweredOff

	run := &phases.CheckRun{Options: phases.Options{Cluster: cluster, Discovered: topology}}
	err = phases.Check().Run(context.Background(), run, nil)
	if refusal, ok := errors.AsType[*bootstrap.Refusal](err); ok {
		for _, finding := range refusal.Findings {
			if finding.Severity == bootstrap.SeverityError {
				fmt.Println(finding.Check, finding.Subject)
			}
		}
	}
	// Output: vm-powered-off w-1
}

// Without its write phase, Render builds the bundle in memory.
func ExampleRender() {
	inMemory, err := phases.Render().Skip("write")
	if err != nil {
		log.Fatal(err)
	}
	run := &phases.RenderRun{Options: phases.Options{
		Config:   "../examples/minimal/cluster.yaml",
		Topology: "../examples/minimal/topology.yaml",
		Events: func(event phases.Event) {
			if event.Type == phases.PhaseFinished {
				fmt.Println("finished", event.Phase)
			}
		},
	}}
	if err := inMemory.Run(context.Background(), run, nil); err != nil {
		log.Fatal(err)
	}
	fmt.Println(bytes.Contains(run.Files["nodes/w-1/join.yaml"], []byte("192.0.2.21")))
	// Output:
	// finished load
	// finished discover
	// finished check
	// finished build
	// true
}

// A dry run against a cluster, with credentials that the caller holds already. It needs a cluster, and so is not run here.
func ExampleApply() {
	run := &phases.ApplyRun{Options: phases.Options{
		Config:     "cluster.yaml",
		RESTConfig: &rest.Config{Host: "https://192.0.2.100:6443", BearerTokenFile: "token"},
		Accounts:   map[string]bootstrap.Account{"vc.example.com": {User: "k8s@vsphere.local", Password: "..."}},
		DryRun:     true,
	}}
	defer run.Close()
	if err := phases.Apply().Run(context.Background(), run, os.Stderr); err != nil {
		log.Fatalf("%v\n%s", err, bootstrap.Fix(err))
	}
	fmt.Println("changes are pending:", run.Pending())
}
