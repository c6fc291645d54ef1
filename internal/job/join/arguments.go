package join

import (
	"bytes"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
)

// Arguments is what a user hands to kubeadm beside --config.
type Arguments struct {
	skipPhases   []string
	ignoreErrors []string
	uploadCerts  bool
	verbosity    uint
}

// ParseArguments accepts the flags that kubeadm allows beside --config and that cannot undo the plan.
func ParseArguments(action Action, args []string) (Arguments, error) {
	const loudest = 7 // from 8 on, kubeadm logs the Secrets that it sends
	var a Arguments
	flags := pflag.NewFlagSet("kubeadm", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringSliceVar(&a.skipPhases, "skip-phases", nil, "")
	flags.StringSliceVar(&a.ignoreErrors, "ignore-preflight-errors", nil, "")
	flags.UintVarP(&a.verbosity, "v", "v", 0, "")
	allowed := "--skip-phases, --ignore-preflight-errors and -v"
	if action == Init {
		flags.BoolVar(&a.uploadCerts, "upload-certs", false, "")
		flags.Bool("skip-token-print", true, "")
		flags.Bool("skip-certificate-key-print", true, "")
		allowed = "--upload-certs, " + allowed
	}

	var wrong string
	switch err := flags.Parse(args); {
	case err != nil:
		wrong = redact.Tokens(err.Error())
	case flags.NArg() > 0:
		wrong = "only flags can be passed on"
	case a.verbosity > loudest:
		wrong = "above -v=7 kubeadm logs Secrets"
	default:
		return a, nil
	}
	return a, diag.Problems{{Field: "arguments after --", Message: wrong,
		Fix: "kubeadm " + string(action) + " takes " + allowed + " here; set everything else in cluster.yaml"}}
}

// command returns kubeadm's arguments. On the command line, phases to skip replace those in the file, so it repeats them.
func (a Arguments) command(action Action, path string, config kubeadmConfig) []string {
	args := []string{string(action), "--config", path}
	if len(a.skipPhases) > 0 {
		args = append(args, "--skip-phases="+strings.Join(append(config.SkipPhases, a.skipPhases...), ","))
	}
	if len(a.ignoreErrors) > 0 {
		args = append(args, "--ignore-preflight-errors="+strings.Join(a.ignoreErrors, ","))
	}
	if a.uploadCerts {
		args = append(args, "--upload-certs")
	}
	if a.verbosity > 0 {
		args = append(args, "-v="+strconv.FormatUint(uint64(a.verbosity), 10))
	}
	return args
}

// kubeadmConfig is the little that running kubeadm needs to know of its documents.
type kubeadmConfig struct {
	SkipPhases       []string                          `json:"skipPhases"`
	NodeRegistration v1beta4.NodeRegistrationOptions   `json:"nodeRegistration"`
	LocalAPIEndpoint v1beta4.APIEndpoint               `json:"localAPIEndpoint"`
	Etcd             struct{ Local v1beta4.LocalEtcd } `json:"etcd"`
}

// config reads the action's file. The bundle has been validated, and kubeadm reads the file again.
func (n *NodeSetup) config(action Action) (config kubeadmConfig) {
	for document := range bytes.SplitSeq(n.Files[string(action)+".yaml"], []byte("\n---\n")) {
		_ = yaml.Unmarshal(document, &config)
	}
	return config
}
