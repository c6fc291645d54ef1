package cli

import (
	"context"
	"fmt"
	"io"
	"path/filepath"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

// demoNode takes a name, a label, a provider ID and an address.
const demoNode = `---
apiVersion: v1
kind: Node
metadata: {name: %s, labels: {%s}}
spec: {providerID: %q}
status:
  addresses: [{type: InternalIP, address: %s}]
  conditions: [{type: Ready, status: "True"}]
  nodeInfo: {kubeletVersion: v1.33.4}
`

// showPlan plans against a dump, since the simulated VMs have no SSH and run no cluster.
func (d *demo) showPlan(ctx context.Context) error {
	var dump []byte
	joined := d.plan.Nodes[:len(d.plan.Nodes)-1]
	for _, node := range joined {
		label := ""
		if node.IsControlPlane() {
			label = wellknown.ControlPlaneRole + `: ""`
		}
		dump = fmt.Appendf(dump, demoNode, node.Name, label, node.ProviderID, node.IPs[0])
	}
	run := &phases.UpRun{Objects: filepath.Join(d.dir, "objects.yaml")}
	if err := (&change.Gate{}).WriteFile(run.Objects, dump, 0o644); err != nil {
		return err
	}

	d.say("The simulated VMs run nothing, so objects.yaml stands in for a cluster: five Nodes at v1.33.4.")
	d.say("With real VMs, plan also asks each over SSH, and `up` then makes the changes.\n\n$ kubeadm-vsphere plan --objects objects.yaml")
	run.Config = filepath.Join(d.dir, "cluster.yaml")
	run.Events = func(event phases.Event) {
		if event.Type == phases.PreviewEvent {
			_, _ = io.WriteString(d.out, event.Message)
		}
	}
	defer run.Close()
	if err := phases.Plan().Run(ctx, run, nil); err != nil {
		return fmt.Errorf("the demo: %v", err) //nolint:errorlint // no fault of the user's input
	}
	printPlanned(d.out, run)
	d.say("")
	return nil
}
