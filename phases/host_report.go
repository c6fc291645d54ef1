package phases

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	certutil "k8s.io/client-go/util/cert"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/join"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/recovery"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/restore"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/upgrade"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/certs"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/encryption"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/bundle"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// HostReport says how this machine differs from what cluster.yaml makes of it. It changes nothing.
func HostReport() Workflow[*HostReportRun] {
	joined := func(r *HostReportRun) bool { return r.Result.Stage == converge.Joined }
	loggedIn := func(r *HostReportRun) bool { return joined(r) && !r.awaitsRenewal() }
	isControlPlane := func(r *HostReportRun) bool { return loggedIn(r) && r.self.IsControlPlane() }
	return Workflow[*HostReportRun]{
		{Name: "identify", Summary: "Find which VM this is, and how far kubeadm has come", Required: true, Run: reportStage},
		{Name: "trial", Summary: "Wait for a change to the control plane that is under way", Run: awaitTrial, When: isControlPlane},
		{Name: "certificates", Summary: "Read the node's certificates", Run: reportCertificates, When: joined},
		{Name: "host", Summary: "Find what the host lacks", Run: reportHost},
		{Name: "files", Summary: "Compare the node's units and files", Run: reportFiles, When: joined},
		{Name: "backups", Summary: "Compare the backup timer", Run: reportBackupTimer, When: joined},
		{Name: "upgrade", Summary: "Find what an upgrade would break or lose", Run: reportUpgrade, When: joined},
		{Name: "control-plane", Summary: "Compare the control plane's settings", Run: reportControlPlane, When: isControlPlane},
		{Name: "kubelet-flags", Summary: "Compare the kubelet's flags", Run: reportKubeletFlags, When: loggedIn},
		{Name: "kubelet", Summary: "Compare the kubelet's settings", Run: reportKubelet, When: loggedIn},
	}.guarded()
}

// HostReportRun is one run of [HostReport]. It has its result as far as it came, also if it fails.
type HostReportRun struct {
	Options

	// The run fills in the rest.

	Result   *HostReportResult
	Findings bootstrap.Findings

	frame
	self *join.NodeSetup
	// behind says that the node is yet to reach the plan's release.
	behind bool
	// certificates decides which phases can run, so the first one reads it.
	certificates       certs.Inventory
	unreadCertificates bootstrap.Findings
	// flags is nil unless the kubelet's flags have been compared.
	flags *comparedFlags
}

// HostReportResult has a machine's Node name and Stage, and its pending HostSteps, Units and Kubelet settings. docs/json.md has all fields.
type HostReportResult = converge.Report

// identifySetup finds the machine in the plan, and reads what kubeadm has done on it.
func identifySetup(ctx context.Context, rc *run.Context) (*join.NodeSetup, error) {
	if _, err := rc.OpenPlannedNode(ctx, ""); err != nil {
		return nil, err
	}
	local, err := rc.Identify(ctx, "")
	if err != nil {
		return nil, err
	}
	setup := &join.NodeSetup{Local: local}
	err = setup.ReadState()
	setup.Action = setup.Attempted()
	return setup, err
}

func reportStage(ctx context.Context, r *HostReportRun) (err error) {
	rc := r.start(r.Options, &r.Findings)
	if r.self, err = identifySetup(ctx, rc); err != nil {
		return err
	}
	r.self.Host.RememberVersions()
	r.flags = nil
	r.Result = &HostReportResult{Node: r.self.Name, Stage: stageOf(r.self.State)}
	r.Result.Encryption = encryption.ReadState(r.self.Host)
	if r.Result.Stage != converge.Bare {
		r.Result.Authority = authorityOf(r.self.Host)
	}
	if r.Result.Stage == converge.Joined {
		r.readCertificates()
	}
	return cmp.Or(restore.CheckFinished(r.self.Host, r.self.Name), r.self.CheckPlace())
}

func stageOf(state join.State) converge.Stage {
	switch {
	case state.Attempted() == join.Init:
		return converge.Initializing
	case state.Attempted() == join.Join:
		return converge.Joining
	case state.Member():
		return converge.Joined
	case state.HasLeftovers():
		return converge.Foreign
	}
	return converge.Bare
}

// authorityOf goes by the public key, which outlasts a renewal of the certificate. During a rotation there are two, and it gives nothing.
func authorityOf(h *host.Host) string {
	text, _ := h.ReadFile(host.CACertificate) // kubeadm may not have come as far
	certificates, _ := certutil.ParseCertsPEM(text)
	if len(certificates) != 1 {
		return ""
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(certificates[0].RawSubjectPublicKeyInfo))
}

// rehearsal is the options for the dry run of another workflow, whose result says all that the report needs.
func (r *HostReportRun) rehearsal() Options {
	return Options{Config: r.Config, Topology: r.Topology, Bundle: r.Bundle, IgnoreChecks: r.IgnoreChecks, DryRun: true}
}

// adopt takes over the findings of a rehearsal, with those that it was refused for.
func (r *HostReportRun) adopt(findings bootstrap.Findings, err error) error {
	if refusal, refused := errors.AsType[*bootstrap.Refusal](err); refused {
		findings, err = lists.Union(findings, refusal.Findings...), nil
	}
	return r.rc.Judge(lists.Filter(findings, func(f bootstrap.Finding) bool { return !slices.Contains(r.Findings, f) }), err)
}

func reportHost(ctx context.Context, r *HostReportRun) error {
	rehearsal := &HostRun{Options: r.rehearsal()}
	defer rehearsal.Close()
	err := HostPrepare().Run(ctx, rehearsal, nil)
	r.Result.HostSteps = rehearsal.Result.Steps
	return r.adopt(rehearsal.Findings, err)
}

func reportFiles(ctx context.Context, r *HostReportRun) error {
	r.Result.Units = lists.Map(missingUnits(ctx, r.self.Local), func(u unit) string { return u.name })
	r.Result.OutdatedUnits = outdatedUnits(ctx, r.self.Host, !kubelet.RunsInstalled(r.self.Host))
	r.Result.OwnWatcher = recovery.HasOwnWatcher(r.self.Host)
	if hasSurplusWatcher(r.self.Local) {
		r.Result.SurplusUnits = append(r.Result.SurplusUnits, recovery.WatchUnit)
	}
	if !r.self.Host.Exists(host.UpgradeConfig) {
		return nil // others have set this node up, and its first upgrade brings all the files
	}
	for _, name := range slices.Sorted(maps.Keys(r.self.Files)) {
		// kubeadm's own configurations count only while it runs, and each run gets them anew.
		if !strings.HasPrefix(name, templates.PatchesDir+"/") && name != bundle.KubeVIPFile {
			continue
		}
		if present, _ := r.self.Host.ReadFile(host.NodeDir + "/" + name); !bytes.Equal(present, r.self.Files[name]) {
			r.Result.StaleFiles = append(r.Result.StaleFiles, name)
		}
	}
	return nil
}

func reportUpgrade(ctx context.Context, r *HostReportRun) error {
	h := r.self.Host
	target, err := upgrade.ParseTarget(r.self.Cluster.KubernetesVersion)
	if err != nil {
		return err
	}
	files, err := upgrade.ReadFiles(h)
	if err != nil {
		return err
	}
	files.Name = r.self.Name
	installed, err := h.KubeletVersion(ctx)
	if err != nil {
		return err
	}
	r.Result.Upgrading, r.Result.Behind = upgrade.UnderWay(h), !files.ComponentsAt(target)
	r.behind = r.Result.Upgrading || r.Result.Behind || !installed.EqualTo(target)
	if !r.behind {
		return nil
	}

	rendered, err := r.rc.Bundle(ctx)
	if err != nil {
		return err
	}
	facts := upgrade.Facts{Target: target, Files: []*upgrade.Files{files}, Cluster: r.self.Cluster, Templates: rendered.Templates}
	if facts.Plan, err = r.rc.Plan(ctx); err != nil {
		return err
	}
	if err := readOwnObjects(ctx, r.self.Local, &facts); err != nil {
		return r.rc.Note(checks.NotChecked.Finding(r.self.Name,
			"cannot read the cluster, so its files are checked against the new release only when its turn comes: "+err.Error(), diag.Fix(err)))
	}
	findings, err := upgrade.CheckFiles(facts)
	return r.rc.Judge(findings, err)
}

func readOwnObjects(ctx context.Context, self *node.Local, facts *upgrade.Facts) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	client, err := self.Client()
	if err != nil {
		return err
	}
	if facts.Objects, facts.OnlyOwnNode, err = client.ReadVisible(ctx, self.Name, upgrade.Kinds()...); err != nil {
		return err
	}
	_, err = facts.Objects.DropLookalikes(ctx)
	return err
}

func reportKubelet(ctx context.Context, r *HostReportRun) error {
	rehearsal := &KubeletRun{Options: r.rehearsal(), toPool: true, afterFlags: r.flags}
	defer rehearsal.Close()
	err := KubeletApply().Run(ctx, rehearsal, nil)
	if change := rehearsal.Result.KubeletChange; change != nil {
		r.Result.Kubelet = change.Changes
	}
	// An upgrade brings the settings itself, to a kubelet that may know more of them than the present one.
	if r.behind {
		return context.Cause(ctx)
	}
	return r.adopt(withoutKubeletAdvice(rehearsal.Findings), err)
}
