package apply

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/joinconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

func (c *comparison) compareJoinConfig(ctx context.Context) error {
	if c.JoinConfig == nil {
		return nil
	}
	if differs, err := c.JoinConfig.Publish(ctx, c.client, &change.Gate{DryRun: true}); err != nil || !differs {
		return err
	}
	action := Update
	// One that cannot be read is written anew, like one that is not there.
	published, err := joinconfig.Fetch(ctx, c.client)
	if errors.Is(err, joinconfig.ErrUnpublished) {
		action = Create
	}
	diff := valueDiff("", summaryOf(published), summaryOf(c.JoinConfig))
	if diff == "" {
		diff = "the files of nodes that join by token change\n"
	}
	publish := func(ctx context.Context, gate *change.Gate) error {
		_, err := c.JoinConfig.Publish(ctx, c.client, gate)
		return err
	}
	c.add(Change{Action: action, Subject: "ConfigMap " + kube.Namespace + "/join", Diff: diff, Bookkeeping: true, do: publish})
	return nil
}

// summaryOf says who may join, and as what.
func summaryOf(r *joinconfig.Config) map[string]string {
	if r == nil {
		return nil
	}
	summary := map[string]string{"kubernetesVersion": r.KubernetesVersion, "openJoin": strconv.FormatBool(r.OpenJoin)}
	for _, member := range r.Members {
		summary["node "+member.Name] = fmt.Sprintf("VM %s in pool %s at %s", member.UUID, member.Pool, member.IPs)
	}
	return summary
}
