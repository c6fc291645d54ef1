package main

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

// oneVM is a provider over a simulator with one VM, whose Tools have not started, and that VM's Node.
type oneVM struct {
	*provider
	server *vcsim.Server
	node   *corev1.Node
}

const vmPath, vmUUID = "/dc1/vm/w-1", "42010203-0405-0607-0809-0a0b0c0d0e0f"

func startOneVM(t *testing.T, tag string) oneVM {
	t.Helper()
	vm := vcsim.VM{Path: vmPath, UUID: vmUUID, NICs: vcsim.On("k8s", "192.0.2.5/24"), NoTools: true}
	server, err := vcsim.Start(vcsim.Config{VMs: []vcsim.VM{vm}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	const content = "global: {server: 127.0.0.1, port: %d, thumbprint: %q, secretName: login}"
	config, err := parseConfig(fmt.Appendf(nil, content, server.Port(), server.Thumbprint()), false)
	if err != nil {
		t.Fatal(err)
	}
	login := map[string][]byte{"127.0.0.1.username": []byte(vcsim.User), "127.0.0.1.password": []byte(vcsim.Password)}
	secrets := func(_, _ string) (*corev1.Secret, error) { return &corev1.Secret{Data: login}, nil }
	var node corev1.Node
	node.Name, node.Spec.ProviderID = "w-1", "vsphere://"+vmUUID
	node.Status.NodeInfo.SystemUUID = "03020142-0504-0706-0809-0a0b0c0d0e0f"
	return oneVM{newProvider(config, secrets, parseRelease(tag)), server, &node}
}

func TestFrom135OnAFailedFirstLookUpIsNotRepeatedForAReadyNode(t *testing.T) {
	const uncached = "cannot find node with providerID vsphere://" + vmUUID + " in nodeUUIDMap"
	for name, test := range map[string]struct {
		tag  string
		then func(*testing.T, oneVM)
		want string
	}{
		"1.34 looks again":      {"v1.34.0", func(*testing.T, oneVM) {}, "<nil>"},
		"1.35 does not":         {"v1.35.1", func(*testing.T, oneVM) {}, uncached},
		"nor does 1.37":         {"v1.37.0", func(*testing.T, oneVM) {}, uncached},
		"without a provider ID": {"v1.35.1", func(_ *testing.T, o oneVM) { o.node.Spec.ProviderID = "" }, "<nil>"},
		"the Node is not Ready": {"v1.35.1", func(t *testing.T, o oneVM) { _, _ = o.InstanceExists(t.Context(), o.node) }, "<nil>"},
		"the Node is seen anew": {"v1.35.1", func(t *testing.T, o oneVM) { o.nodeAdded(t.Context(), o.node) }, "<nil>"},
		"and then deleted": {"v1.35.1", func(t *testing.T, o oneVM) {
			o.nodeAdded(t.Context(), o.node)
			o.nodeDeleted(t.Context(), o.node)
		}, uncached},
	} {
		t.Run(name, func(t *testing.T) {
			o := startOneVM(t, test.tag)
			o.nodeAdded(t.Context(), o.node)
			if err := o.server.UpdateVM(vmPath, func(vm *vcsim.VM) { vm.NoTools = false }); err != nil {
				t.Fatal(err)
			}
			test.then(t, o)
			if _, err := o.InstanceMetadata(t.Context(), o.node); fmt.Sprint(err) != test.want {
				t.Errorf("got %v, want %s", err, test.want)
			}
		})
	}
}
