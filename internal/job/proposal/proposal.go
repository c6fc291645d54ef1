// Package proposal drafts a commented cluster.yaml from what a vCenter holds.
// It leaves empty, and marks, what only a person can know.
package proposal

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// draft is the file so far, with a finding for each mark in it.
type draft struct {
	strings.Builder
	inventory *bootstrap.Inventory
	// vms are those that can be nodes.
	vms      []*bootstrap.VM
	findings bootstrap.Findings
}

func newDraft(inventory *bootstrap.Inventory) *draft {
	d := &draft{inventory: inventory}
	for i := range inventory.VMs {
		if vm := &inventory.VMs[i]; !vm.Template && !vm.Placeholder {
			d.vms = append(d.vms, vm)
		}
	}
	return d
}

// Draft returns a cluster.yaml for the folders of a vCenter, whose inventory holds the tags of every category.
func Draft(vcenter bootstrap.VCenter, inventory *bootstrap.Inventory) (string, bootstrap.Findings) {
	d, name := newDraft(inventory), clusterName(vcenter.Folders[0])
	d.line("# Proposed from vCenter. Fill in what is marked NEEDED, then run `kubeadm-vsphere plan`.")
	d.header(name)
	d.needed("", "kubernetesVersion",
		fmt.Sprintf("the release to install, 1.%d to 1.%d, with all three parts; or the one that the VMs already have",
			release.OldestRendered, release.Newest))
	d.line(`kubernetesVersion: ""`)
	d.vcenter(vcenter)
	d.line("controlPlane:")
	d.needed("  ", "controlPlane.endpoint",
		"the API server's address: a load balancer, a free address for kubeVIP, or that of the only control plane")
	d.line(`  endpoint: ""`)
	d.line("  # kubeVIP: true")
	d.pools()
	d.network()
	d.zones()
	d.footer(name)
	return d.String(), d.findings
}

func (d *draft) header(name string) {
	d.line("apiVersion: %s", bootstrap.APIVersion)
	d.line("kind: %s", bootstrap.ClusterKind)
	d.line("name: %s", toyaml.Scalar(name))
}

func (d *draft) footer(name string) {
	d.line("# Volumes, through the vSphere CSI driver. The ID must be unique in the vCenter, and can never change.")
	d.line("# csi: {clusterID: %s, storageClasses: [{name: standard, default: true}]}", toyaml.Scalar(name))
	d.line("# Your own objects, to install with the addons.")
	d.line("# manifests: [ingress.yaml]")
}

func (d *draft) vcenter(vcenter bootstrap.VCenter) {
	d.line("vcenters:")
	d.line("  - server: %s", toyaml.Scalar(vcenter.Server))
	if vcenter.Port != 443 {
		d.line("    port: %d", vcenter.Port)
	}
	d.line("    # Only VMs below these can be nodes.")
	d.line("    folders: %s", list(vcenter.Folders))
	switch {
	case vcenter.Thumbprint != "":
		d.line("    thumbprint: %s", toyaml.Scalar(vcenter.Thumbprint))
	case vcenter.CAFile != "":
		d.line("    caFile: %s", toyaml.Scalar(vcenter.CAFile))
	case vcenter.Insecure:
		d.line("    # Better: compare this with the vSphere Client's certificate, and use it in place of insecure.")
		d.line("    # thumbprint: %s", toyaml.Scalar(d.inventory.Certificate.SHA256))
		d.line("    insecure: true")
	}
}

func (d *draft) line(format string, args ...any) { _, _ = fmt.Fprintf(d, format+"\n", args...) }

func (d *draft) needed(indent, field, what string) {
	d.line("%s# NEEDED: %s.", indent, what)
	d.findings = append(d.findings, checks.ValueNeeded.Finding(field, "vCenter does not tell this", "fill in "+what))
}

func clusterName(folder string) string {
	if name := path.Base(folder); name != "vm" {
		return cmp.Or(dnsLabel(name), "kubernetes")
	}
	return "kubernetes"
}

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

// dnsLabel leaves room for a number at the end.
func dnsLabel(text string) string {
	label := notInLabel.ReplaceAllString(strings.ToLower(text), "-")
	return strings.Trim(label[:min(len(label), 60)], "-")
}

func list(texts []string) string {
	return "[" + strings.Join(lists.Map(texts, toyaml.Scalar), ", ") + "]"
}
