package cli

import (
	"cmp"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

type nodeFlags struct {
	run              phases.NodeRun
	joining          bool
	token, tokenFile string
	key, keyFile     string
}

func (f *nodeFlags) addJoining(cmd *cobra.Command) {
	f.joining = true
	flags := cmd.PersistentFlags()
	flags.StringVar(&f.token, "token", "",
		"the bootstrap `token`; --token-file and "+wellknown.TokenVariable+" keep it out of the process list")
	flags.StringVar(&f.tokenFile, "token-file", "", "a `file` that holds the token")
	flags.StringSliceVar(&f.run.CACertHashes, "discovery-token-ca-cert-hash", nil, "the `hash` of the cluster's CA, as sha256:HEX")
	flags.BoolVar(&f.run.ControlPlane, "control-plane", false, "refuse unless the plan makes this VM a control plane")
	flags.StringVar(&f.key, "certificate-key", "",
		"the `key` to the control plane's certificates; also from "+wellknown.CertificateKeyVariable)
	flags.StringVar(&f.keyFile, "certificate-key-file", "", "a `file` that holds the certificate key")
	flags.StringVar(&f.run.Pool, "pool", "", "the `pool` of a VM that a cluster with openJoin does not list")
}

func (f *nodeFlags) readSecrets() (err error) {
	if !f.joining {
		return nil
	}
	if f.run.Token, err = readSecret("--token", f.token, f.tokenFile, wellknown.TokenVariable); err != nil {
		return err
	}
	f.run.CertificateKey, err = readSecret("--certificate-key", f.key, f.keyFile, wellknown.CertificateKeyVariable)
	return err
}

// readSecret returns a secret from a flag's value, from a file, or else from a variable.
func readSecret(flag, value, file, variable string) (bootstrap.Secret, error) {
	if file == "" {
		return bootstrap.Secret(cmp.Or(value, strings.TrimSpace(os.Getenv(variable)))), nil
	}
	if value != "" {
		return "", diag.Inputf("pass %s or %s-file, not both", flag, flag)
	}
	data, err := input.ReadFile(file)
	if err != nil {
		return "", err
	}
	if secret := strings.TrimSpace(string(data)); secret != "" {
		return bootstrap.Secret(secret), nil
	}
	return "", diag.Problems{{File: file, Message: "is empty", Fix: "write the value of " + flag + " into it"}}
}

// checkNodeFlags stops a secret that was given to the wrong flag, before an error quotes it as a path or a name.
func checkNodeFlags(flags *pflag.FlagSet) error {
	var problems diag.Problems
	flags.Visit(func(flag *pflag.Flag) {
		reject := func(message, fix string) {
			problems = append(problems, diag.Problem{Field: "--" + flag.Name, Message: message, Fix: fix})
		}
		switch {
		case flag.Name == "kubeconfig", flag.Name == "context":
			reject("has no effect: a node uses its own credentials", "leave it out")
		case flag.Name != "token" && flag.Name != "certificate-key" && redact.IsJoinSecret(flag.Value.String()):
			reject("was given what looks like a secret", "pass that as --token or --certificate-key")
		}
	})
	return problems.Err()
}
