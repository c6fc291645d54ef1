package rollout

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/reconfig"
)

// hiddenSetting is a setting of the active revision to which something on the node gives another value.
type hiddenSetting struct {
	Name   string `json:"name"`
	Wanted string `json:"wanted"`
	Value  string `json:"value"`
	// Flag is empty where a drop-in hides it, and Source where only the running kubelet still has the flag.
	Flag   string `json:"flag,omitempty"`
	Source string `json:"source,omitempty"`
}

func (h hiddenSetting) String() string {
	by := h.Source
	if h.Source == "" {
		by = "the running kubelet's " + h.Flag
	} else if h.Flag != "" {
		by = h.Flag + " in " + h.Source
	}
	return fmt.Sprintf("%s hides the rolled-out %s: it gives %s, not %s", by, h.Name, h.Value, h.Wanted)
}

func (h hiddenSetting) fix() string {
	const restart = "run `systemctl daemon-reload && systemctl restart kubelet`"
	const keep = "; to keep the value on one node, set it there with `kubeadm-vsphere kubelet apply"
	switch {
	case h.Source == "":
		return "no file has the flag any more, so on the node " + restart
	case h.Flag == "":
		return fmt.Sprintf("on the node, remove %s from %s and %s%s`", h.Name, h.Source, restart, keep)
	}
	return fmt.Sprintf("on the node, remove %s from %s and %s%s --move-flag`", h.Flag, h.Source, restart, keep)
}

func describeHidden(hidden []hiddenSetting) string {
	return strings.Join(lists.Map(hidden, hiddenSetting.String), "; ")
}

// hiddenFindings gives one finding for each cause, since the nodes of one image share it.
func hiddenFindings(nodes []corev1.Node, severity bootstrap.Severity) (findings bootstrap.Findings) {
	var causes []hiddenSetting
	names := map[hiddenSetting][]string{}
	for i := range nodes {
		if nodeStatus(&nodes[i]).State != Hidden {
			continue
		}
		reported, _ := reportOf(&nodes[i]) // the state was read from it
		for _, cause := range reported.Hidden {
			if names[cause] == nil {
				causes = append(causes, cause)
			}
			names[cause] = append(names[cause], nodes[i].Name)
		}
	}
	for _, cause := range causes {
		slices.Sort(names[cause])
		findings = append(findings, checks.KubeletSettingHidden.As(severity).Finding(term.List(names[cause]), cause.String(), cause.fix()))
	}
	return findings
}

// hasExceptions reports whether the node's own drop-in sets anything.
func (a Agent) hasExceptions() bool {
	config, err := kubelet.Load(a.Host) // findHidden reports the error
	return err == nil && slices.ContainsFunc(config.DropIns, func(dropIn kubelet.Layer) bool {
		return path.Base(dropIn.Path) == path.Base(host.LocalDropIn) && len(dropIn.Fields) > 0
	})
}

// findHidden looks for what has come to hide the active revision since it was applied.
func (a Agent) findHidden(ctx context.Context, client *kube.Client, active string) (hidden []hiddenSetting, err error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	config, err := kubelet.Load(a.Host)
	if err != nil {
		return nil, fmt.Errorf("read the kubelet's files: %w", err)
	}
	dropIn, _ := dropInOf(config, active)
	overruled := config.Overruled(dropIn, a.RunningFlags(ctx))
	if len(overruled) == 0 {
		return nil, nil
	}
	// The drop-in also returns fields that cluster.yaml no longer has to their defaults. Those are the node's to set.
	wanted := dropIn.Fields
	stored, found, err := client.GetConfigMap(ctx, kube.Namespace, active)
	if err != nil {
		return nil, err
	}
	if found {
		revision, err := readRevision(stored)
		if err != nil {
			return nil, err
		}
		wanted = reconfig.Shared{Cluster: revision.Cluster, Pool: revision.Own}.Wanted()
	}
	for _, setting := range overruled {
		if value, set := wanted[setting.Name]; set {
			hidden = append(hidden, hiddenSetting{setting.Name, value.String(), setting.Value.String(), setting.Flag, setting.Source})
		}
	}
	return hidden, nil
}
