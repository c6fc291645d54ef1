package upgrade

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/applied"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/backup"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/packages"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// NodeUpgrade is one node's part of an upgrade. [NodeUpgrade.Preflight] comes first. Each later
// step can be repeated, so that a run which was cut short is resumed by another.
type NodeUpgrade struct {
	*node.Local
	// Plan and Templates are the bundle's, which names the target.
	Plan      *bootstrap.Plan
	Templates *templates.Set
	// First marks `upgrade apply`, which also moves the cluster's configuration.
	First     bool
	Client    *kube.Client
	Installer packages.Installer
	Draining  kube.DrainOptions
	Kubelet   kubelet.Service
	// TrySettings proves cluster.yaml's settings on this control plane, with kubeadm-config as it is to be, or undoes them.
	TrySettings func(ctx context.Context, next *controlplane.Config, carries bool, target *version.Version) error
	// Target is the release that the node goes to. Preflight sets it.
	Target *version.Version

	files   *Files
	objects *kube.Snapshot
	object  *corev1.Node
	repairs Repairs
	journal journal
	// begun says that the journal is on disk, and locked that this run has taken the cluster's lock.
	begun, locked bool
}

// InstallKubeadm installs the target's kubeadm, which changes nothing that runs.
func (u *NodeUpgrade) InstallKubeadm(ctx context.Context) error {
	return u.Installer.Install(ctx, packages.Kubeadm, u.Target)
}

// PullImages gets a control plane its images while the old ones still run. A worker needs none.
func (u *NodeUpgrade) PullImages(ctx context.Context) error {
	if !u.IsControlPlane() || u.journal.KubeadmDone || u.repairs.config == nil {
		return nil
	}
	const file = host.RunDir + "/images.yaml"
	return u.Host.Gate.Do("pull the control plane's images of "+u.journal.To, func() error {
		config, err := u.imagesConfig()
		if err != nil {
			return err
		}
		if err := u.Host.WriteSecret(file, config); err != nil {
			return err
		}
		err = u.Host.Kubeadm(ctx, u.Progress, "config", "images", "pull", "--config", file)
		if ctx.Err() == nil {
			err = diag.WithFix(err, "where the images were loaded by hand, pass --skip-phases images")
		}
		return errors.Join(err, u.Host.Remove(file))
	})
}

// imagesConfig is the cluster's configuration as it will be, since that may name another repository for each image.
func (u *NodeUpgrade) imagesConfig() ([]byte, error) {
	config := u.repairs.config.Copy()
	if err := config.SetVersion(u.journal.To); err != nil {
		return nil, err
	}
	cluster, clusterErr := config.Marshal()
	local, localErr := toyaml.Marshal(kubeadm.InitConfiguration{
		TypeMeta:         metav1.TypeMeta{APIVersion: config.Text("apiVersion"), Kind: "InitConfiguration"},
		LocalAPIEndpoint: kubeadm.APIEndpoint{AdvertiseAddress: u.IPs[0].String()},
		NodeRegistration: kubeadm.NodeRegistrationOptions{CRISocket: u.files.Kubelet.Get(runtimeEndpointField).Text()},
	})
	return slices.Concat(local, []byte("---\n"), cluster), errors.Join(clusterErr, localErr)
}

// BackUp saves the node's files and a control plane's etcd. Once a file has changed, the first backup stays the one to go back to.
func (u *NodeUpgrade) BackUp(ctx context.Context) (err error) {
	if u.journal.Touched {
		return nil
	}
	paths := append(u.files.BackupPaths(), applied.Path())
	request := backup.Request{Reason: backup.BeforeUpgrade, Kubernetes: u.journal.From, Time: time.Now(), Paths: paths}
	if apiServer := u.files.APIServer(); apiServer != nil {
		if request.Etcd, err = backup.EtcdOf(apiServer); err != nil {
			return err
		}
	}
	taken, err := backup.Take(ctx, u.Host, request)
	if err != nil {
		return err
	}
	return u.record(func(j *journal) { j.Backup = taken.Dir })
}

// Repair writes the bundle's files, and makes the kubelet's flags and kubeadm's configuration fit the target.
// Only a component whose settings cluster.yaml changes restarts, since those are proved before kubeadm-config has them.
func (u *NodeUpgrade) Repair(ctx context.Context) error {
	flags, err := u.repairs.KubeletFlags(u.files.Kubelet.CommandLine, u.Node)
	if err != nil {
		return err
	}
	untouched := !u.journal.Touched
	if err := u.lockAndRecord(ctx, func(j *journal) { j.Touched = true }); err != nil {
		return err
	}
	if err := u.trySettings(ctx, untouched); err != nil {
		return err
	}
	// The drop-in folder must exist before a flag names it.
	if _, err := node.UpdateFiles(u.Host, u.Files); err != nil {
		return err
	}
	if err := flags.Write(); err != nil || !u.First && !u.repairs.carries || u.journal.KubeadmDone {
		return err
	}
	for _, edit := range u.repairs.ConfigMaps {
		if err := u.keepOld(edit); err != nil {
			return err
		}
		if err := edit.Write(ctx, u.Client, u.Host.Gate); err != nil {
			return err
		}
	}
	return u.recordSettings(ctx)
}

// keepOld puts a ConfigMap's text beside the backup, where it is easier to find than in the snapshot.
func (u *NodeUpgrade) keepOld(edit controlplane.ConfigMapEdit) error {
	file := path.Join(u.journal.Backup, edit.Name+".yaml")
	if u.journal.Backup == "" || u.Host.Exists(file) {
		return nil
	}
	return u.Host.WriteSecret(file, edit.Old)
}

// RunKubeadm runs kubeadm's own upgrade with the rendered configuration, and so with the patches.
func (u *NodeUpgrade) RunKubeadm(ctx context.Context) error {
	if u.journal.KubeadmDone {
		u.Progress.Printf("kubeadm has already upgraded this node")
		return nil
	}
	if !u.Host.Gate.DryRun {
		if !u.Installer.Has(ctx, packages.Kubeadm, u.Target) {
			return outOfOrder("kubeadm "+u.journal.To+" is not installed", "phase install-kubeadm")
		}
		if !u.journal.Touched {
			return outOfOrder("without the bundle's files kubeadm would drop the patches", "phase repair")
		}
	}
	args := []string{"upgrade", "node", "--config", host.UpgradeConfig}
	if u.First {
		args = []string{"upgrade", "apply", "--config", host.UpgradeConfig, "--yes"}
	}
	if u.repairs.SkipSystemCheck {
		args = append(args, "--ignore-preflight-errors=SystemVerification")
	}
	if err := u.lockAndRecord(ctx, func(j *journal) { j.KubeadmBegun = true }); err != nil {
		return err
	}
	if err := u.retryKubeadm(ctx, args); err != nil {
		return err
	}
	return u.record(func(j *journal) { j.KubeadmDone = true })
}

// retryKubeadm tries again where kubeadm's preflight has given up on its test Job, which gets only 15
// seconds. A controller manager that has just restarted, as after a run that was cut short, takes longer to lead.
func (u *NodeUpgrade) retryKubeadm(ctx context.Context, args []string) error {
	const tries = 12
	for try := 1; ; try++ {
		var output strings.Builder
		err := u.Host.Kubeadm(ctx, io.MultiWriter(&output, u.Progress), args...)
		onlyTheJob := strings.Count(output.String(), "[ERROR ") == 1 &&
			strings.Contains(output.String(), "[ERROR CreateJob]") && strings.Contains(output.String(), "did not complete")
		if err == nil || !onlyTheJob || try == tries || ctx.Err() != nil {
			return err
		}
		u.Progress.Printf("kubeadm has changed nothing, and its test Job gets another try (%d of %d)", try+1, tries)
	}
}

// InstallKubelet installs the target's kubelet. A package may restart it at once.
func (u *NodeUpgrade) InstallKubelet(ctx context.Context) error {
	if !u.Host.Gate.DryRun {
		manifests, err := controlplane.ReadManifests(u.Host)
		if err != nil {
			return err
		}
		if !u.journal.Touched || !componentsAt(manifests, u.Target) {
			return outOfOrder("the new kubelet needs its flags repaired, and may not be newer than its API server", "phases repair and kubeadm")
		}
	}
	if err := u.takeLock(ctx); err != nil {
		return err
	}
	return u.Installer.Install(ctx, packages.Kubelet, u.Target)
}

// settleTime is half of what a kubelet with changed settings gets, since [NodeUpgrade.Verify] then wants its status and its answer.
const settleTime = 5 * time.Second

// Restart starts the new kubelet with the bundle's flags, and the bundle's kube-vip.
func (u *NodeUpgrade) Restart(ctx context.Context) error {
	if err := u.lockAndRecord(ctx, func(j *journal) { j.Restarted = false }); err != nil {
		return err
	}
	if _, err := u.InstallKubeVIP(false); err != nil {
		return err
	}
	restarted, err := u.changeFlags(ctx)
	if err == nil && !restarted {
		service := u.Kubelet
		service.Settle = cmp.Or(service.Settle, settleTime)
		err = service.Restart(ctx)
	}
	if err != nil {
		return err
	}
	return u.record(func(j *journal) { j.Restarted = true })
}

// outOfOrder refuses a step that is run before the phases that it needs.
func outOfOrder(why, phases string) error {
	return diag.Problems{{Message: why, Fix: "run the " + phases + " first"}}
}
