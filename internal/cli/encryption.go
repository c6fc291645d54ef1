package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) encryptionCommand() *cobra.Command {
	run := &phases.EncryptionRun{}
	addKey := a.encryptionStepCommand(run, phases.EncryptionAddKey(), &cobra.Command{
		Use:   "add-key",
		Short: "Have this control plane's API server read with a further key",
		Long: `The first of the four steps that 'up' and 'encryption rotate' take on each control plane.
On the first it makes a key. On every other, give --from a copy of the first one's
` + wellknown.EncryptionConfig + `.`,
	})
	addKey.Flags().StringVar(&run.From, "from", "", "take the keys of this `file`, and make none")
	return parentCommand("encryption", "Change the key that encrypts Secrets in etcd",
		a.encryptionRotateCommand(),
		addKey,
		a.encryptionStepCommand(run, phases.EncryptionUseKey(), &cobra.Command{
			Use:   "use-key",
			Short: "Have this control plane's API server write with the newer key",
			Long: `The second step. It refuses until every other API server's pod shows that key.
It also gives kubeadm-config the flag, so that joins and upgrades keep it.`,
		}),
		a.encryptionStepCommand(run, phases.EncryptionRewrite(), &cobra.Command{
			Use:   "rewrite",
			Short: "Write every Secret with the newer key",
			Long: `The third step, on one control plane only. It refuses until every API server
writes with the newer key, and sees in etcd that every Secret has it.`,
		}),
		a.encryptionStepCommand(run, phases.EncryptionRetireKey(), &cobra.Command{
			Use:   "retire-key",
			Short: "Take the older key from this control plane's API server",
			Long: `The last step. It refuses while a Secret in etcd has the older key, or an API server
writes with it. A copy stays in ` + wellknown.RetiredKeysDir + `.`,
		}),
	)
}

func (a *app) encryptionRotateCommand() *cobra.Command {
	run := &phases.EncryptionRotateRun{}
	cmd := &cobra.Command{
		Use:   "rotate",
		Short: "Make a new key, and write every Secret again",
		Long: `Runs on a workstation, and needs every control plane over SSH. Each API server restarts
three times, one at a time, in the order that lets all of them read every Secret throughout.
After a kill or a failure, running it again finishes that rotation and begins no other.`,
		Example: "  kubeadm-vsphere encryption rotate",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.EncryptionRotate(), run)
			return report(a, run.Findings, ifDone(run.Result, err), err, func(w io.Writer, result *phases.EncryptionRotateResult) {
				if !run.DryRun {
					_, _ = fmt.Fprintf(w, "Every Secret is encrypted with %s, and no longer with %s.\n", result.Key, result.Retired)
				}
			})
		},
	}
	a.topologyFlag(cmd)
	return cmd
}

// encryptionStepCommand completes the command for a step on a node.
func (a *app) encryptionStepCommand(
	run *phases.EncryptionRun, step phases.Workflow[*phases.EncryptionRun], cmd *cobra.Command,
) *cobra.Command {
	cmd.Example, cmd.Args = "  kubeadm-vsphere encryption "+cmd.Use+" --bundle bundle", cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		run.Options = a.options()
		err := execute(a, cmd, step, run)
		return report(a, run.Findings, ifDone(run.Result, err), err, func(w io.Writer, result *phases.EncryptionResult) {
			if !run.DryRun {
				_, _ = fmt.Fprintf(w, "%s writes with %s, and reads with %s.\n", result.Node, result.Keys[0], strings.Join(result.Keys, " and "))
			}
		})
	}
	a.bundleFlag(cmd)
	a.topologyFlag(cmd)
	return cmd
}
