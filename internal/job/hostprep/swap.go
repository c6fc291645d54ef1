package hostprep

import (
	"context"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

const fstab = "/etc/fstab"

// Swap turns swap off, now and at boot, unless the kubelet tolerates it.
func (p *Preparation) Swap(ctx context.Context) (steps []Step, _ error) {
	const header = 1
	active := len(strings.Split(strings.TrimSpace(p.text("/proc/swaps")), "\n")) > header
	_, listed := withoutSwap(p.text(fstab))
	if p.toleratesSwap || !active && !listed {
		return nil, nil
	}
	const tolerate = "set failSwapOn: false under kubelet in cluster.yaml"
	if active && p.Host.Exists("/run/systemd/container") {
		p.note(advice.Finding("swap", "is on, and belongs to the machine that runs this container; the kubelet will not start", tolerate))
		return nil, nil
	}
	// systemd also finds swap that fstab does not list, by the partition's type or through zram's generator.
	target, err := p.unit(ctx, "swap.target")
	if err != nil {
		return nil, err
	}
	if !target.masked {
		steps = append(steps, p.systemctl("mask swap.target", "mask", "swap.target"))
	}
	if listed {
		steps = append(steps, step("comment out swap in "+fstab, p.editFstab))
	}
	if active {
		steps = append(steps, step("turn swap off", func(ctx context.Context) error {
			return diag.WithFix(p.Host.Run(ctx, change.Command{Name: "swapoff", Args: []string{"--all"}}), "free some memory, or "+tolerate)
		}))
	}
	return steps, nil
}

// editFstab keeps every other byte, and a dry run never comes here, since the file may hold a password.
func (p *Preparation) editFstab(context.Context) error {
	content, err := p.Host.ReadFile(fstab)
	if err != nil {
		return err
	}
	info, err := p.Host.Stat(fstab)
	if err != nil {
		return err
	}
	edited, _ := withoutSwap(string(content))
	return p.Host.WriteUnprinted(fstab, []byte(edited), info.Mode())
}

// withoutSwap comments out the entries of an fstab that turn swap on at boot.
func withoutSwap(text string) (edited string, found bool) {
	var lines strings.Builder
	for line := range strings.Lines(text) {
		columns := append(strings.Fields(line), "", "", "", "")
		device, kind, options := columns[0], columns[2], strings.Split(columns[3], ",")
		if kind == "swap" && !strings.HasPrefix(device, "#") && !slices.Contains(options, "noauto") {
			lines.WriteString("# Turned off for the kubelet by kubeadm-vsphere: ")
			found = true
		}
		lines.WriteString(line)
	}
	return lines.String(), found
}
