package host

import "github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"

// The paths of kubeadm and the kubelet.
const (
	KubernetesDir              = "/etc/kubernetes"
	ManifestsDir               = KubernetesDir + "/manifests"
	AdminKubeconfig            = wellknown.AdminKubeconfig
	SuperAdminKubeconfig       = wellknown.SuperAdminKubeconfig
	KubeletKubeconfig          = KubernetesDir + "/kubelet.conf"
	BootstrapKubeletKubeconfig = KubernetesDir + "/bootstrap-kubelet.conf"
	CACertificate              = KubernetesDir + "/pki/ca.crt"
	CAKey                      = KubernetesDir + "/pki/ca.key"
	APIServerManifest          = ManifestsDir + "/kube-apiserver.yaml"
	EtcdManifest               = ManifestsDir + "/etcd.yaml"
	KubeVIPManifest            = ManifestsDir + "/kube-vip.yaml"

	KubeletDir      = "/var/lib/kubelet"
	KubeletConfig   = KubeletDir + "/config.yaml"
	KubeletFlagsEnv = KubeletDir + "/kubeadm-flags.env"
)

// This tool's paths.
const (
	// NodeDir holds the node's folder of the bundle.
	NodeDir       = KubernetesDir + "/vsphere"
	InitConfig    = NodeDir + "/init.yaml"
	UpgradeConfig = NodeDir + "/upgrade.yaml"
	PatchesDir    = NodeDir + "/patches"
	// FilesDir holds controlPlane.files, and the control plane's pods have it mounted.
	FilesDir = wellknown.FilesDir

	// DropInDir is the kubelet's --config-dir. A later drop-in wins.
	DropInDir     = NodeDir + "/kubelet.conf.d"
	PoolDropIn    = DropInDir + "/50-pool.conf"
	RolloutDropIn = DropInDir + "/70-rollout.conf"
	LocalDropIn   = DropInDir + "/90-local.conf"

	// StateDir holds backups, state and the one lock.
	StateDir  = wellknown.StateDir
	BackupDir = wellknown.BackupDir
	LockFile  = wellknown.LockFile

	// RunDir holds secrets for as long as they are needed. It is in memory, and gone after a reboot.
	RunDir = "/run/kubeadm-vsphere"
)
