package bootstrap_test

import (
	"errors"
	"fmt"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// Wrong input names its file, line and fix.
func ExampleParse() {
	_, err := bootstrap.Parse("cluster.yaml", []byte(`apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: prod
kubernetesVersion: v1.34.3
vcenters: [{server: vc.example.com, folders: [/dc1/vm/prod]}]
controlPlane: {endpoint: 192.0.2.11}
pools: [{name: control-plane, role: control-plane, vms: ["cp-*"]}]
nodeNamez: vm
`))
	if problems, ok := errors.AsType[bootstrap.Problems](err); ok {
		for _, problem := range problems {
			fmt.Println(problem.File, problem.Line, problem.Field, problem.Fix)
		}
	}
	// Output: cluster.yaml 8 nodeNamez did you mean nodeNames?
}
