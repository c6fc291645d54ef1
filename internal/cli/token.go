package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/ticket"
)

// tokenResult is the one result that holds secrets: printing them is what the command is for.
type tokenResult struct {
	Command        string    `json:"command,omitempty"`
	Endpoint       string    `json:"endpoint,omitempty"`
	Token          string    `json:"token,omitempty"`
	CACertHashes   []string  `json:"caCertHashes,omitempty"`
	CertificateKey string    `json:"certificateKey,omitempty"`
	Expires        time.Time `json:"expires,omitzero"`
}

func (a *app) tokenCommand() *cobra.Command {
	var controlPlane bool
	var ttl time.Duration
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Make a bootstrap token and print the join command",
		Long: `Makes a bootstrap token, and prints the command that adds a VM to the cluster.
It runs on a control plane, or anywhere with an administrator's kubeconfig.

--control-plane needs a control plane. It also puts the cluster's keys into the
cluster, encrypted, for two hours; the key of an earlier run then stops working.

What it prints is a secret. 'kubeadm token list' and 'kubeadm token delete' manage the tokens.`,
		Example: `  kubeadm-vsphere token --ttl 1h
  kubeadm-vsphere token --control-plane -o json`,
		Args: cobra.ExactArgs(0), // unlike NoArgs, it does not quote the word, which may be a token
		RunE: func(cmd *cobra.Command, _ []string) error {
			var expires time.Time
			if ttl < 0 {
				return input.Errorf("--ttl %s is negative", ttl)
			} else if ttl > 0 {
				expires = time.Now().Add(ttl).UTC().Truncate(time.Second)
			}
			local, err := host.Open("", a.gate())
			if cluster, _ := a.source().OptionalCluster(); cluster != nil && controlPlane {
				local, err = a.openNode("")
			} else if cluster != nil {
				_, err = a.connect(cmd.Context(), cluster)
			}
			if err != nil {
				return err
			}
			pass, err := ticket.Order{Kubeconfig: a.flags.kubeconfig, ControlPlane: controlPlane, Expires: expires}.Issue(cmd.Context(), local)
			if err != nil {
				return err
			}
			if a.flags.dryRun {
				return report(a, nil, tokenResult{}, nil)
			}
			result := tokenResult{pass.Command(), pass.Endpoint, pass.Token.Reveal(), pass.CACertHashes, pass.CertificateKey.Reveal(), expires}
			return report(a, nil, result, func(w io.Writer) { _, _ = fmt.Fprintln(w, result.Command) })
		},
	}
	cmd.Flags().BoolVar(&controlPlane, "control-plane", false, "print the command for a further control plane")
	cmd.Flags().DurationVar(&ttl, "ttl", 24*time.Hour, "how long the token is valid; 0 means for ever")
	return cmd
}
