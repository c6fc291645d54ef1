package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/rollout"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/term"
)

func (a *app) kubeletRolloutCommand() *cobra.Command {
	var options rollout.Options
	cmd := &cobra.Command{
		Use:   "rollout",
		Short: "Bring every kubelet to the settings in cluster.yaml",
		Long: `Publishes each pool's kubelet settings as a revision and assigns it to the Nodes: one
canary of each pool, then the other workers, then the control planes one by one. Each
node's agent applies it as 'kubelet apply' does. The first failure stops the rollout.

The state is in the cluster, so running it again resumes. A setting that is gone from
cluster.yaml returns to what kubeadm would have set. It needs dynamicKubeletConfig: true.`,
		Example: `  kubeadm-vsphere kubelet rollout --dry-run
  kubeadm-vsphere kubelet rollout --pool workers --max-unavailable 3 --drain --yes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.rollOutKubelets(cmd.Context(), options) },
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Pool, "pool", "", "roll out to this `pool` only")
	flags.IntVar(&options.MaxUnavailable, "max-unavailable", 1, "how many workers change at a time, after the canary")
	flags.BoolVar(&options.Drain, "drain", false, "drain each node before its change, and uncordon it afterwards")
	flags.BoolVar(&options.DeleteEmptyDirData, "delete-emptydir-data", false, "let --drain evict pods with an emptyDir volume, whose content is lost")
	flags.BoolVar(&options.Retry, "retry", false, "let nodes try again a revision that failed on them, and include those that their last one left not Ready")
	flags.DurationVar(&options.NodeTimeout, "node-timeout", 10*time.Minute, "how long one node's drain and change may take")
	a.topologyFlag(cmd)
	return cmd
}

func (a *app) rollOutKubelets(ctx context.Context, options rollout.Options) error {
	source := a.source()
	cluster, err := source.Cluster()
	if err != nil {
		return err
	}
	options.IgnoreChecks = a.flags.ignoreChecks
	target, err := rollout.NewTarget(cluster, options)
	if err != nil {
		return err
	}
	client, err := a.connect(ctx, cluster)
	if err != nil {
		return err
	}
	run := rollout.Rollout{Client: client, Gate: a.gate(), Progress: a.progress, Target: target}
	plan, err := run.Plan(ctx, func() (*bootstrap.Plan, error) {
		plan, _, err := source.Plan(ctx)
		return plan, err
	})
	if err != nil {
		return err
	}
	findings := plan.Findings.Ignore(a.flags.ignoreChecks)
	if err := findings.Err(); err != nil {
		return err
	}
	if len(plan.Steps) > 0 {
		plan.Describe(a.prose())
		if !a.structured() {
			if err := printFindings(a.Out, findings); err != nil {
				return err
			}
			findings = nil
		}
		if err := a.confirm("Change these kubelets of cluster " + cluster.Name + "?"); err != nil {
			return err
		}
	}
	stopped := run.RunLocked(ctx, plan)
	if stopped != nil && !errors.Is(stopped, rollout.ErrStopped) {
		return stopped
	}
	if a.flags.dryRun {
		return report(a, findings, plan, nil)
	}
	// The status names the node that failed, and why.
	return cmp.Or(a.reportKubelets(ctx, "", findings), stopped)
}

func (a *app) kubeletStatusCommand() *cobra.Command {
	var objects string
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each node's assigned, active and last good revision",
		Long: `Shows what each node's agent last reported. It exits with 1 while a node has failed
to apply the revision that it is assigned.`,
		Example: "  kubeadm-vsphere kubelet status -o json",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.reportKubelets(cmd.Context(), objects, nil) },
	}
	cmd.Flags().StringVar(&objects, "objects", "", "read the output of 'kubectl get nodes -o yaml' from this `file`, and no API server")
	return cmd
}

func (a *app) reportKubelets(ctx context.Context, objects string, earlier bootstrap.Findings) error {
	snapshot, err := kube.Read(ctx, objects, a.flags.kubeconfig, kube.Nodes)
	if err != nil {
		return err
	}
	if err := snapshot.Unread(kube.Nodes); err != nil && objects == "" {
		return err
	}
	status := rollout.StatusOf(snapshot)
	return report(a, append(earlier, status.Findings...), status, func(w io.Writer) {
		var rows [][]string
		for _, node := range status.Nodes {
			rows = append(rows, []string{node.Name, node.Pool, string(node.State), node.Assigned, node.Active, node.LastGood})
		}
		term.Table(w, []string{"NODE", "POOL", "STATE", "ASSIGNED", "ACTIVE", "LAST GOOD"}, rows)
	})
}

func (a *app) kubeletAgentCommand() *cobra.Command {
	var install bool
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Apply the revisions that a rollout assigns to this node",
		Long: `Watches this node's own Node with the kubelet's credential, and applies the revision
that is assigned to it. It takes only fields that neither run code nor weaken
authentication, and never tries a failed revision again by itself.

systemd runs it. init and join install its unit when dynamicKubeletConfig is true.`,
		Example: "  kubeadm-vsphere kubelet agent --install",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			node, err := a.openNode("")
			switch {
			case err != nil:
				return err
			case install:
				if err := kubelet.InstallAgent(cmd.Context(), node); err != nil || a.flags.dryRun {
					return err
				}
				return report(a, nil, struct{}{}, func(w io.Writer) {
					_, _ = fmt.Fprintln(w, kubelet.AgentUnit, "is installed, and runs while this node is in a cluster.")
				})
			case a.flags.dryRun:
				return input.Errorf("the agent has no dry run; `kubelet rollout --dry-run` shows what it would be given")
			}
			agent := rollout.Agent{Trial: a.kubeletTrial(node), Connect: func() (*kube.Client, error) {
				return kube.Connect(cmp.Or(a.flags.kubeconfig, host.KubeletKubeconfig))
			}}
			agent.Run(cmd.Context())
			return nil
		},
	}
	cmd.Flags().BoolVar(&install, "install", false, "install and start the agent's unit, on a node that joined without it")
	return cmd
}
