package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) kubeletRolloutCommand() *cobra.Command {
	run := &phases.RolloutRun{}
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
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.KubeletRollout(), run)
			return report(a, run.Findings, run.Result, err, func(w io.Writer, result *phases.RolloutResult) {
				if result.KubeletStatusResult != nil {
					printKubeletStatus(w, result.KubeletStatusResult)
				}
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&run.Pool, "pool", "", "roll out to this `pool` only")
	flags.IntVar(&run.MaxUnavailable, "max-unavailable", 1, "how many workers change at a time, after the canary")
	flags.BoolVar(&run.Drain, "drain", false, "drain each node before its change, and uncordon it afterwards")
	flags.BoolVar(&run.DeleteEmptyDirData, "delete-emptydir-data", false,
		"let --drain evict pods with an emptyDir volume, whose content is lost")
	flags.BoolVar(&run.Retry, "retry", false,
		"let nodes try again a revision that failed on them, and include those that their last one left not Ready")
	flags.DurationVar(&run.NodeTimeout, "node-timeout", 10*time.Minute, "how long one node's drain and change may take")
	a.topologyFlag(cmd)
	return cmd
}

func (a *app) kubeletStatusCommand() *cobra.Command {
	run := &phases.KubeletStatusRun{}
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each node's assigned, active and last good revision",
		Long: `Shows what each node's agent last reported. It exits with 1 while a node has failed
to apply the revision that it is assigned, or a flag or file there hides a part of it.`,
		Example: "  kubeadm-vsphere kubelet status -o json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.KubeletStatus(), run)
			return report(a, run.Findings, run.Result, err, printKubeletStatus)
		},
	}
	cmd.Flags().StringVar(&run.Objects, "objects", "", "read the output of 'kubectl get nodes -o json' from this `file`, and no API server")
	return cmd
}

func printKubeletStatus(w io.Writer, status *phases.KubeletStatusResult) {
	var rows [][]string
	for _, node := range status.Nodes {
		rows = append(rows, []string{node.Name, node.Pool, string(node.State), node.Assigned, node.Active, node.LastGood})
	}
	term.Table(w, []string{"NODE", "POOL", "STATE", "ASSIGNED", "ACTIVE", "LAST GOOD"}, rows)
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
			run := &phases.AgentRun{Options: a.options()}
			if !install {
				return execute(a, cmd, phases.KubeletAgent(), run)
			}
			err := execute(a, cmd, phases.InstallKubeletAgent(), run)
			if err == nil && !run.DryRun {
				_, err = fmt.Fprintln(a.prose(), wellknown.AgentUnit, "is installed, and runs while this node is in a cluster.")
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&install, "install", false, "install and start the agent's unit, on a node that joined without it")
	return cmd
}
