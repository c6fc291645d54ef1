// Package wellknown holds the names that several layers must spell alike.
package wellknown

const (
	// AdminKubeconfig is the administrator's kubeconfig on a control plane.
	AdminKubeconfig = "/etc/kubernetes/admin.conf"
	// SuperAdminKubeconfig is the one that needs no role, on the first control plane.
	SuperAdminKubeconfig = "/etc/kubernetes/super-admin.conf"
	// KubeletConfigMap is kubeadm's ConfigMap in kube-system with the cluster-wide KubeletConfiguration.
	KubeletConfigMap = "kubelet-config"
	// TaintUninitialized stays on a Node until the cloud provider has found its VM.
	TaintUninitialized = "node.cloudprovider.kubernetes.io/uninitialized"
	// ControlPlaneRole is the key of both the label and the taint of a control plane.
	ControlPlaneRole = "node-role.kubernetes.io/control-plane"
	// MasterRole is that key in older releases.
	MasterRole = "node-role.kubernetes.io/master"

	// FilesDir holds controlPlane.files, on the node and in the control plane's pods.
	FilesDir = "/etc/kubernetes/vsphere/files"
	// FilesAnnotation is on each static pod that names that folder. It is a digest of the files, so that a change restarts the pod.
	FilesAnnotation = "kubeadm-vsphere.dev/files-sha256"
	// EncryptionFlag is the API server's flag, and EncryptionConfig its value with encryptSecrets. That file holds the keys.
	EncryptionFlag   = "encryption-provider-config"
	EncryptionConfig = "/etc/kubernetes/pki/encryption-config.yaml"
	// RetiredKeysDir holds the encryption keys that only earlier snapshots of etcd need.
	RetiredKeysDir = BackupDir + "/encryption-keys"

	// FlannelName is that of the built-in Flannel's DaemonSet and ConfigMap, which are in FlannelNamespace.
	FlannelName      = "flannel"
	FlannelNamespace = "flannel-system"
	// FlannelPort is its VXLAN port. On 8472 and 4789, a host that is prepared for NSX drops a guest's packets.
	FlannelPort = 4799

	// StateDir holds this tool's state on a node, and BackupDir its backups.
	StateDir  = "/var/lib/kubeadm-vsphere"
	BackupDir = StateDir + "/backups"
	// LockFile is the node's lock.
	LockFile = StateDir + "/lock"

	// AgentUnit is the systemd unit of the kubelet agent.
	AgentUnit = "kubeadm-vsphere-agent.service"

	// TokenVariable and CertificateKeyVariable keep a join's secrets out of the process list.
	TokenVariable          = "KUBEADM_VSPHERE_TOKEN"
	CertificateKeyVariable = "KUBEADM_VSPHERE_CERTIFICATE_KEY"
)
