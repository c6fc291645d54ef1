package phases

import (
	"context"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/reconfig"
)

// KubeletExplain shows each of a kubelet's settings, where it comes from and what it hides.
func KubeletExplain() Workflow[*KubeletExplainRun] {
	return Workflow[*KubeletExplainRun]{{Name: "explain", Summary: "Work out the kubelet's settings", Required: true, Run: explainKubelet}}
}

// KubeletExplainRun is one run of [KubeletExplain]. It has its results also if it is refused.
type KubeletExplainRun struct {
	Options
	// Root is a copy of a node's files to read in place of this machine.
	Root string
	// Field is one of [KubeletFields], a group of fields or a flag's name. Empty means all.
	Field string

	// The run fills in the rest.

	Result   *KubeletExplainResult
	Findings bootstrap.Findings

	frame
}

// KubeletExplainResult lists a kubelet's settings.
type KubeletExplainResult struct {
	// Settings holds each map twice: whole, and entry by entry, since entries can come from different files.
	Settings []KubeletSetting `json:"settings"`
	// ReadBack says that the settings hold what the running kubelet reports.
	ReadBack bool `json:"readBack"`
}

// KubeletSetting has a setting's Name, its Value as JSON, its Source and Flag, what it Hides, and the value that is Running.
type KubeletSetting = kubelet.Setting

// KubeletFields lists the fields of KubeletConfiguration.
func KubeletFields() []string { return kubelet.FieldNames() }

func explainKubelet(ctx context.Context, r *KubeletExplainRun) error {
	rc := r.start(r.Options, &r.Findings)
	h, err := rc.Host(ctx, r.Root)
	if err != nil {
		return err
	}
	explanation, err := rc.Trial().Explain(ctx, r.Field)
	if err != nil {
		return err
	}
	r.Result = &KubeletExplainResult{Settings: explanation.Settings, ReadBack: explanation.ReadBack}
	return rc.Note(append(explanation.Findings, reconfig.Interrupted(h)...)...)
}
