package cli

import (
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) hostProbeCommand() *cobra.Command {
	run := &phases.ProbeRun{}
	cmd := &cobra.Command{
		Use:   "probe ADDRESS:PORT...",
		Short: "Try TCP connections from this machine",
		Long: `Opens a TCP connection to each target, and closes it again. Where that fails, and it runs as
root, it also pings the address: an answer then shows that only TCP is lost on the way.

'up' runs it on every node, to prove the pod network. It changes nothing.`,
		Example: `  kubeadm-vsphere host probe 10.244.1.2:53 '[fd00:10:244:1::2]:53'`,
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			run.Options, run.Targets = a.options(), args
			err := execute(a, cmd, phases.Probe(), run)
			return report(a, run.Findings, run.Result, err, printProbes)
		},
	}
	cmd.Flags().DurationVar(&run.RetryFor, "retry-for", 5*time.Second, "how long to try a target again that fails")
	return cmd
}

func printProbes(w io.Writer, result *phases.ProbeResult) {
	var rows [][]string
	for _, target := range result.Targets {
		rows = append(rows, []string{target.Target.String(), string(target.TCP), string(target.Ping)})
	}
	term.Table(w, []string{"TARGET", "TCP", "PING"}, rows)
}
