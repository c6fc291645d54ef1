package phases

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/encrypt"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/encryption"
)

func (r *UpRun) encryptionGoal() encrypt.Goal {
	if r.plan.Cluster.EncryptSecrets {
		return encrypt.TurnOn
	}
	return encrypt.Keep
}

// compareEncryption plans what turns encryption on, or finishes a change of keys.
func (r *UpRun) compareEncryption() {
	r.checkOwnEncryptionFlag()
	if r.client == nil {
		r.compareEncryptionInDump()
		return
	}
	controlPlanes := lists.Filter(r.work.Nodes, converge.Node.IsControlPlane)
	plan, findings := decideEncryption(controlPlanes, r.objects, r.encryptionGoal())
	// Joins come after this step, so one that was cut short goes first, and the keys wait for the next run.
	if i := slices.IndexFunc(controlPlanes, isJoining); i >= 0 && len(plan.Steps) > 0 {
		plan, findings = encrypt.Plan{}, bootstrap.Findings{checks.ChangePending.Finding("encryptSecrets",
			"the encryption keys are left as they are until "+controlPlanes[i].Name+" has finished its join", "run `kubeadm-vsphere up` twice")}
	}
	encrypts := slices.ContainsFunc(controlPlanes, func(n converge.Node) bool { return n.Report.Encryption.Encrypts() })
	if encrypts && !r.plan.Cluster.EncryptSecrets {
		findings = append(findings, checks.Drift.Finding("encryptSecrets",
			"is not set in cluster.yaml, and the cluster keeps its key and goes on encrypting, since its Secrets need that key",
			"set encryptSecrets: true"))
	}
	r.work.AddClusterFindings(findings)
	if len(plan.Steps) > 0 {
		r.encryption = encryptionChange(plan)
	}
}

// checkOwnEncryptionFlag refuses the flag of encryptSecrets without that key, since nothing would add it to a running cluster.
func (r *UpRun) checkOwnEncryptionFlag() {
	wanted, err := controlplane.ParseConfig("clusterConfiguration", []byte(r.bundle.Templates.ClusterConfiguration))
	_, unread := r.objects.KubeadmConfig()
	if err != nil || unread != nil || r.plan.Cluster.EncryptSecrets {
		return
	}
	if encryption.HasFlag(wanted.Args(controlplane.APIServer)) && !hasEncryptionFlag(r.objects) {
		r.work.AddClusterFindings(bootstrap.Findings{checks.ChangeUnsupported.Finding("--"+wellknown.EncryptionFlag,
			"names "+wellknown.EncryptionConfig+", which is the file of encryptSecrets, and kubeadm-config lacks that flag",
			"set encryptSecrets: true in its place, or give your own file another name")})
	}
}

// compareEncryptionInDump goes by kubeadm-config, since only the nodes know the keys.
func (r *UpRun) compareEncryptionInDump() {
	if _, unread := r.objects.KubeadmConfig(); unread == nil && r.plan.Cluster.EncryptSecrets && !hasEncryptionFlag(r.objects) {
		r.encryption = encryptionChange(encrypt.Plan{Old: encryption.Identity})
	}
}

func encryptionChange(plan encrypt.Plan) []Change {
	return []Change{{
		Area: converge.AreaControlPlane, Action: converge.Update, Subject: string(controlplane.APIServer),
		Diff: strings.Join(plan.Describe(), "\n") + "\n",
	}}
}

func isJoining(node converge.Node) bool { return node.Report.Stage == converge.Joining }

func hasEncryptionFlag(objects *kube.Snapshot) bool {
	config, err := controlplane.ReadConfig(objects) // the step that adds the flag reports what is wrong
	return err == nil && encryption.HasFlag(config.Args(controlplane.APIServer))
}

// decideEncryption refuses any step while the cluster has a control plane that is not among those that have reported.
func decideEncryption(controlPlanes []converge.Node, objects *kube.Snapshot, goal encrypt.Goal) (encrypt.Plan, bootstrap.Findings) {
	var members []encrypt.Member
	for _, node := range controlPlanes {
		if node.Report.Stage == converge.Joined && node.Report.Encryption != nil {
			members = append(members, encrypt.Member{Node: node.Name, State: *node.Report.Encryption})
		}
	}
	plan, findings := encrypt.Decide(members, goal, hasEncryptionFlag(objects))
	for _, object := range objects.Nodes {
		known := slices.ContainsFunc(controlPlanes, func(n converge.Node) bool { return n.Name == object.Name && n.Report.Encryption != nil })
		if len(plan.Steps) > 0 && kube.IsControlPlane(&object) && !known {
			findings = append(findings, checks.EncryptionUnsafe.Finding(object.Name,
				"is a control plane that would not get the key: it is not in cluster.yaml, or has lost its files",
				"take it out with `kubeadm-vsphere remove "+object.Name+"` first, or put its VM back"))
		}
	}
	return plan, findings
}

func (r *UpRun) hasEncryption() bool { return len(r.encryption) > 0 }

// encryptSecrets plans again, since the steps before it may have written the API servers' manifests.
func encryptSecrets(ctx context.Context, r *UpRun) error {
	controlPlanes, err := r.askControlPlanes(ctx)
	if err != nil {
		return err
	}
	plan, err := r.planEncryption(ctx, controlPlanes, r.encryptionGoal())
	if err != nil {
		return err
	}
	_, err = r.changeKeys(ctx, controlPlanes, plan)
	return err
}

// askControlPlanes gets the report of every control plane, or refuses.
func (r *UpRun) askControlPlanes(ctx context.Context) (controlPlanes []converge.Node, _ error) {
	answers, err := r.ask(ctx, r.plan.ControlPlanes())
	if err != nil {
		return nil, err
	}
	var findings bootstrap.Findings
	for _, node := range slices.Concat(r.plan.ControlPlanes(), lists.Filter(r.plan.LeftOut, bootstrap.Node.IsControlPlane)) {
		answer := answers[node.Name]
		if answer.Report == nil {
			findings = append(append(findings, answer.Findings...), checks.ControlPlaneUnreachable.Finding(node.VM.Name,
				"is a control plane that is down or cannot be asked, and a change of keys needs every one",
				"bring it back; or take it out with `kubeadm-vsphere remove`, and move its VM out of the cluster's folders"))
			continue
		}
		// Of a report's other errors, none bears on the keys.
		findings = append(findings, lists.Filter(answer.Findings, func(f bootstrap.Finding) bool { return f.Check == checks.NodeInUse.ID })...)
		if answer.Report.Stage == converge.Joining {
			findings = append(findings, checks.EncryptionUnsafe.Finding(node.Name,
				"has not finished its join, so it would not get the key", "run `kubeadm-vsphere up` first"))
		}
		controlPlanes = append(controlPlanes, converge.Node{Node: node, Report: *answer.Report})
	}
	return controlPlanes, r.rc.Note(findings...)
}

func (r *UpRun) planEncryption(ctx context.Context, controlPlanes []converge.Node, goal encrypt.Goal) (encrypt.Plan, error) {
	objects, err := r.client.Read(ctx, kube.Nodes, kube.ConfigMaps)
	if err != nil {
		return encrypt.Plan{}, err
	}
	plan, findings := decideEncryption(controlPlanes, objects, goal)
	return plan, r.rc.Judge(findings, objects.Unread(kube.Nodes))
}

// changeKeys takes the steps one by one, and returns what the last has left.
func (r *UpRun) changeKeys(ctx context.Context, controlPlanes []converge.Node, plan encrypt.Plan) (last EncryptionResult, _ error) {
	named := func(name string) converge.Node {
		return controlPlanes[slices.IndexFunc(controlPlanes, func(n converge.Node) bool { return n.Name == name })]
	}
	done := map[encrypt.Action]string{
		encrypt.AddKey: "reads with both keys", encrypt.UseKey: "writes with the new key",
		encrypt.Rewrite: "has written every Secret again", encrypt.RetireKey: "has the new key alone",
	}
	for _, step := range plan.Steps {
		take := func(ctx context.Context, node converge.Node) (err error) {
			command := r.command(node.Node, "encryption", string(step.Action))
			if step.From != "" {
				const file = "keys.yaml"
				command.Args = append(command.Args, "--from", file)
				if command.Files[file], err = r.readKeyFile(ctx, named(step.From).Node); err != nil {
					return err
				}
			}
			last, err = execute[EncryptionResult](ctx, r, node.Node, command)
			return err
		}
		if err := r.each(ctx, []converge.Node{named(step.Node)}, 1, task{"the change of keys", done[step.Action], take}); err != nil {
			return last, err
		}
	}
	return last, r.client.AwaitReady(ctx)
}

// readKeyFile keeps the file in memory, from where it goes to another node on standard input.
func (r *UpRun) readKeyFile(ctx context.Context, node bootstrap.Node) ([]byte, error) {
	machine, err := r.rc.Machine(ctx, node)
	if err != nil {
		return nil, err
	}
	text, err := machine.ReadFile(ctx, wellknown.EncryptionConfig)
	if err != nil {
		return nil, fmt.Errorf("read the keys of %s: %w", node.Name, err)
	}
	return text, nil
}
