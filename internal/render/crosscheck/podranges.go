package crosscheck

import (
	"cmp"
	"fmt"
	"math/bits"
	"net/netip"
	"strconv"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// podRanges is where pod addresses come from.
type podRanges struct {
	// declared is kubeadm's podSubnet.
	declared []netip.Prefix
	// allocated holds the subnets from which the controller manager gives each Node a podCIDR.
	allocated []netip.Prefix
	flags     []release.Flag
}

func newPodRanges(cluster *bootstrap.Cluster, controllerManager []release.Flag) podRanges {
	ranges := podRanges{declared: cluster.Network.PodSubnets, flags: controllerManager}
	allocates, err := strconv.ParseBool(lastValue(controllerManager, "allocate-node-cidrs"))
	if err != nil {
		allocates = len(ranges.declared) > 0 // as kubeadm sets it
	}
	if !allocates {
		return ranges
	}
	for text := range strings.SplitSeq(lastValue(controllerManager, "cluster-cidr"), ",") {
		if subnet, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil {
			ranges.allocated = append(ranges.allocated, subnet.Masked())
		}
	}
	if len(ranges.allocated) == 0 {
		ranges.allocated = ranges.declared
	}
	return ranges
}

// nodeMask is the length of each Node's part of a subnet, and the flag that sets it.
func (r podRanges) nodeMask(subnet netip.Prefix) (length int, flag string) {
	flag, usual := "node-cidr-mask-size-ipv6", "64"
	if subnet.Addr().Is4() {
		flag, usual = "node-cidr-mask-size-ipv4", "24"
	}
	length, _ = strconv.Atoi(cmp.Or(lastValue(r.flags, flag), lastValue(r.flags, "node-cidr-mask-size"), usual))
	return length, flag
}

func podSubnetsSmall(plan *bootstrap.Plan, ranges podRanges) bootstrap.Findings {
	var findings bootstrap.Findings
	nodes := len(plan.Nodes) + len(plan.LeftOut)
	needed := bits.Len(uint(max(nodes, 1) - 1))
	for _, subnet := range ranges.allocated {
		mask, flag := ranges.nodeMask(subnet)
		if spare := mask - subnet.Bits(); spare >= 0 && spare < needed {
			findings = append(findings, checks.PodSubnetSmall.Finding("network.podSubnets",
				fmt.Sprintf("each Node takes a /%d, so %s serves %d of the %d nodes; the others get no podCIDR, which most pod networks need",
					mask, subnet, 1<<spare, nodes),
				fmt.Sprintf("use a /%d or a wider subnet, or raise %s in clusterConfiguration.controllerManager.extraArgs", mask-needed, flag)))
		}
	}
	return findings
}
