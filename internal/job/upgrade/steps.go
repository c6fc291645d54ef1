package upgrade

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/backup"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// InstallKubeadm installs the target's kubeadm, which changes nothing that runs.
func (t *Turn) InstallKubeadm(ctx context.Context) error {
	return t.Installer.Install(ctx, Kubeadm, t.target)
}

// PullImages gets a control plane its images while the old ones still run. A worker needs none.
func (t *Turn) PullImages(ctx context.Context) error {
	if !t.Local.IsControlPlane() || t.journal.KubeadmDone || t.repairs.config == nil {
		return nil
	}
	const file = host.RunDir + "/images.yaml"
	return t.host.Gate.Do("pull the control plane's images of "+t.journal.To, func() error {
		config, err := t.imagesConfig()
		if err != nil {
			return err
		}
		if err := t.host.WriteSecret(file, config); err != nil {
			return err
		}
		if err = t.host.Kubeadm(ctx, t.Local.Progress, "config", "images", "pull", "--config", file); err != nil && ctx.Err() == nil {
			err = fmt.Errorf("%w. Where the images were loaded by hand, pass --skip-phases images", err)
		}
		return errors.Join(err, t.host.Remove(file))
	})
}

// imagesConfig is the cluster's configuration as it will be, since that may name another repository for each image.
func (t *Turn) imagesConfig() ([]byte, error) {
	config := t.repairs.config.Copy()
	if err := config.SetVersion(t.journal.To); err != nil {
		return nil, err
	}
	cluster, err := config.Marshal()
	socket := t.files.Kubelet.Get("containerRuntimeEndpoint").Text()
	return fmt.Appendf(nil, "apiVersion: %q\nkind: InitConfiguration\nlocalAPIEndpoint: {advertiseAddress: %q}\nnodeRegistration: {criSocket: %q}\n---\n%s",
		config.Text("apiVersion"), t.Local.IPs[0], socket, cluster), err
}

// BackUp saves the node's files and a control plane's etcd. Once a file has changed, the first backup stays the one to go back to.
func (t *Turn) BackUp(ctx context.Context) (err error) {
	if t.journal.Touched {
		return nil
	}
	request := backup.Request{Reason: backup.BeforeUpgrade, Kubernetes: t.journal.From, Time: time.Now(), Paths: t.files.BackupPaths()}
	if apiServer := t.files.APIServer(); apiServer != nil {
		if request.Etcd, err = backup.EtcdOf(apiServer); err != nil {
			return err
		}
	}
	taken, err := backup.Take(ctx, t.host, request)
	if err != nil {
		return err
	}
	return t.record(func(j *journal) { j.Backup = taken.Dir })
}

// Repair writes the bundle's files, and makes the kubelet's flags and kubeadm's configuration fit the target. Nothing restarts.
func (t *Turn) Repair(ctx context.Context) error {
	flags, err := t.repairs.KubeletFlags(t.files.Kubelet.CommandLine, t.Local.Node)
	if err != nil {
		return err
	}
	if err := t.takeLock(ctx); err != nil {
		return err
	}
	if err := t.record(func(j *journal) { j.Touched = true }); err != nil {
		return err
	}
	// The drop-in folder must exist before a flag names it.
	if _, err := node.WriteFiles(t.host, t.Local.Files); err != nil {
		return err
	}
	if err := flags.Write(); err != nil || !t.First || t.journal.KubeadmDone {
		return err
	}
	for _, edit := range t.repairs.ConfigMaps {
		if err := t.keepOld(edit); err != nil {
			return err
		}
		if err := edit.Write(ctx, t.Client, t.host.Gate); err != nil {
			return err
		}
	}
	return nil
}

// keepOld puts a ConfigMap's text beside the backup, where it is easier to find than in the snapshot.
func (t *Turn) keepOld(edit controlplane.ConfigMapEdit) error {
	file := path.Join(t.journal.Backup, edit.Name+".yaml")
	if t.journal.Backup == "" || t.host.Exists(file) {
		return nil
	}
	return t.host.WriteSecret(file, edit.Old)
}

// RunKubeadm runs kubeadm's own upgrade with the rendered configuration, and so with the patches.
func (t *Turn) RunKubeadm(ctx context.Context) error {
	if t.journal.KubeadmDone {
		t.Local.Progress.Printf("kubeadm has already upgraded this node")
		return nil
	}
	if !t.host.Gate.DryRun {
		if !t.Installer.has(ctx, Kubeadm, t.target) {
			return diag.Inputf("kubeadm %s is not installed: run the phase install-kubeadm first", t.journal.To)
		}
		if !t.journal.Touched {
			return diag.Inputf("without the bundle's files kubeadm would drop the patches: run the phase repair first")
		}
	}
	args := []string{"upgrade", "node", "--config", host.UpgradeConfig}
	if t.First {
		args = []string{"upgrade", "apply", "--config", host.UpgradeConfig, "--yes"}
	}
	if t.repairs.SkipSystemCheck {
		args = append(args, "--ignore-preflight-errors=SystemVerification")
	}
	if err := t.takeLock(ctx); err != nil {
		return err
	}
	if err := t.record(func(j *journal) { j.KubeadmBegun = true }); err != nil {
		return err
	}
	if err := t.kubeadmPatiently(ctx, args); err != nil {
		return err
	}
	return t.record(func(j *journal) { j.KubeadmDone = true })
}

// kubeadmPatiently tries again where kubeadm's preflight has given up on its test Job, which gets only 15
// seconds. A controller manager that has just restarted, as after a run that was cut short, takes longer to lead.
func (t *Turn) kubeadmPatiently(ctx context.Context, args []string) error {
	const tries = 12
	for try := 1; ; try++ {
		var said strings.Builder
		err := t.host.Kubeadm(ctx, io.MultiWriter(&said, t.Local.Progress), args...)
		onlyTheJob := strings.Count(said.String(), "[ERROR ") == 1 && strings.Contains(said.String(), "[ERROR CreateJob]") && strings.Contains(said.String(), "did not complete")
		if err == nil || !onlyTheJob || try == tries || ctx.Err() != nil {
			return err
		}
		t.Local.Progress.Printf("kubeadm has changed nothing, and its test Job gets another try (%d of %d)", try+1, tries)
	}
}

// InstallKubelet installs the target's kubelet. A package may restart it at once.
func (t *Turn) InstallKubelet(ctx context.Context) error {
	if !t.host.Gate.DryRun {
		manifests, err := controlplane.ReadManifests(t.host)
		if err != nil {
			return err
		}
		if !t.journal.Touched || !componentsAt(manifests, t.target) {
			return diag.Inputf("the new kubelet needs its flags repaired, and may not be newer than its API server: run the phases repair and kubeadm first")
		}
	}
	if err := t.takeLock(ctx); err != nil {
		return err
	}
	return t.Installer.Install(ctx, Kubelet, t.target)
}

// Restart starts the new kubelet, and the bundle's kube-vip.
func (t *Turn) Restart(ctx context.Context) error {
	if err := t.takeLock(ctx); err != nil {
		return err
	}
	if err := t.record(func(j *journal) { j.Restarted = false }); err != nil {
		return err
	}
	if _, err := t.Local.InstallKubeVIP(false); err != nil {
		return err
	}
	if err := t.service().Restart(ctx); err != nil {
		return err
	}
	return t.record(func(j *journal) { j.Restarted = true })
}

func (t *Turn) service() kubelet.Service { return kubelet.Service{Host: t.host, Settle: t.Settle} }
