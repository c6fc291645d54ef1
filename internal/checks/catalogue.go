package checks

import "github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"

func failure(id, summary string) Check {
	return Check{ID: id, Severity: bootstrap.SeverityError, Summary: summary}
}
func warning(id, summary string) Check {
	return Check{ID: id, Severity: bootstrap.SeverityWarning, Summary: summary}
}
func info(id, summary string) Check {
	return Check{ID: id, Severity: bootstrap.SeverityInfo, Summary: summary}
}

func firm(id, summary string) Check {
	return Check{ID: id, Severity: bootstrap.SeverityError, Summary: summary, Firm: true}
}

// The checks. An id, once released, keeps its meaning for good.
var (
	FolderNotFound     = failure("folder-not-found", "A folder of cluster.yaml does not exist, or the account may not see it.")
	DatacenterNotFound = failure("datacenter-not-found", "A datacenter of cluster.yaml does not exist, or the account may not see it.")
	NoControlPlane     = failure("no-control-plane", "No VM belongs to a pool with the role control-plane.")
	VMSkipped          = info("vm-skipped", "A VM in the folders is a template, a placeholder, half made, or in no pool.")
	VMPoweredOff       = failure("vm-powered-off", "A node's VM is powered off or suspended.")
	VMUnreachable      = failure("vm-unreachable", "vCenter has lost contact with a node's VM, so its data may be stale.")
	ToolsNotRunning    = failure("tools-not-running", "VMware Tools is not running, or reports no host name.")
	UUIDDuplicate      = failure("uuid-duplicate", "Another VM in the datacenter has a node's BIOS UUID.")
	NodeNameDuplicate  = failure("node-name-duplicate", "Two VMs would get the same Node name.")
	NodeNameInvalid    = failure("node-name-invalid", "A host name or VM name cannot be a Node's name.")
	NodeEntryUnused    = warning("node-entry-unused", "An entry under nodes names no VM of a pool.")
	HostnameTwin       = warning("hostname-twin", "A VM outside the cluster reports a node's host name.")
	DatacenterName     = failure("datacenter-name", "A datacenter's path holds a comma, at which the addons split it.")

	AddressAmbiguous = failure("address-ambiguous", "More than one address could be a node's IP.")
	AddressMissing   = failure("address-missing", "No address of a VM can be its node IP.")
	AddressDuplicate = failure("address-duplicate", "Two nodes have the same node IP.")
	AddressDisagrees = failure("address-disagrees", "The cloud provider would choose another address than the kubelet's.")
	SubnetOverlap    = failure("subnet-overlap", "The pod or service subnets overlap each other, a node's address, the endpoint or vCenter. A warning for the rest of a node's networks.")
	EndpointInUse    = failure("endpoint-in-use", "With kubeVIP, another VM holds the endpoint's address.")
	EndpointOffLink  = warning("endpoint-off-link", "With kubeVIP, the endpoint's address is outside a control plane's subnet.")
	ControlPlaneDHCP = warning("control-plane-dhcp", "A control plane's node IP comes from DHCP.")

	ZoneMissing           = failure("zone-missing", "A node has no region or zone tag where the addons look.")
	ZoneInvalid           = failure("zone-invalid", "A tag's name cannot be a label value, or an object has two tags of one category.")
	ZoneDisagrees         = failure("zone-disagrees", "The cloud provider and the CSI driver would find different zones.")
	ControlPlanePlacement = warning("control-plane-placement", "Losing one ESXi host would cost etcd its quorum.")
	ControlPlaneSize      = failure("control-plane-size", "A control plane has less than kubeadm's 2 CPUs or 1700 MB.")
	ControlPlaneEven      = warning("control-plane-even", "The number of control planes is even.")
	VSphereVersionOld     = failure("vsphere-version-old", "vCenter or a host is older than the addons need.")
	TLSInsecure           = warning("tls-insecure", "A vCenter's certificate is not verified.")
	CertificateExpiring   = warning("certificate-expiring", "A vCenter's certificate expires within 30 days.")
	ThumbprintUnused      = warning("thumbprint-unused", "The addons would ignore a vCenter's thumbprint: behind a proxy, or at an IPv6 address.")
	SecretInManifests     = failure("secret-in-manifests", "A Secret under manifests would put its content in the bundle.")
	AddonVersionUnknown   = warning("addon-version-unknown", "No addon release is known for this Kubernetes minor, so the newest earlier one is used.")

	DiskUUIDOff        = failure("disk-uuid-off", "disk.EnableUUID is off, so volumes attach but do not mount.")
	HardwareVersionOld = failure("hardware-version-old", "A VM's hardware version is below 15.")
	UserWithoutDomain  = failure("user-without-domain", "The CSI driver would not start with this user name.")
	PrivilegeMissing   = failure("privilege-missing", "The addons' account lacks a privilege that the CSI driver needs. A warning for a datastore that the driver can do without.")
	DatastoreNotShared = failure("datastore-not-shared", "No datastore, or not a StorageClass's, is mounted on the hosts of all nodes that must share it.")
	NoPVSCSI           = warning("no-pvscsi", "A VM has no paravirtual SCSI controller, the only kind to which volumes attach.")
	CBTMixed           = warning("cbt-mixed", "Changed block tracking is on for some nodes and off for others.")

	VMUnknown      = firm("vm-unknown", "The VM that a command runs on is not in the plan, or does not tell its UUID.")
	NodeMismatch   = firm("node-mismatch", "--node, --pool, --control-plane or the command itself contradicts the plan for this VM.")
	NodeInUse      = firm("node-in-use", "kubeadm has made this VM into another node, or has begun to.")
	NodeNameTaken  = firm("node-name-taken", "The Node's name is bound to another VM.")
	ClusterExists  = firm("cluster-exists", "The endpoint already serves a cluster, and init would start a second one.")
	CAMismatch     = firm("ca-mismatch", "The server at the endpoint does not prove the CA that the hash names.")
	TokenRejected  = firm("token-rejected", "The cluster does not accept the bootstrap token.")
	NotRoot        = firm("not-root", "The command does not run as root.")
	ProgramMissing = failure("program-missing", "kubeadm or the kubelet is not installed.")
	RuntimeMissing = failure("runtime-missing", "There is no socket of a container runtime.")
	NameUnresolved = failure("name-unresolved", "The endpoint's name, or on a control plane a vCenter's, does not resolve on the host.")
	NodeUnready    = failure("node-unready", "A Node is NotReady before a migration, or stays so after a join and not for want of a pod network.")
	NoPodNetwork   = info("no-pod-network", "A Node that has just joined waits for a pod network (CNI).")

	BundleOutdated   = failure("bundle-outdated", "With render --diff, the bundle differs from what would be rendered now.")
	ImageTagsAssumed = warning("image-tags-assumed", "No kubeadm of the cluster's version is on PATH, so the tags of coredns, etcd and pause are another patch release's.")

	KubeletSettingHidden     = warning("kubelet-setting-hidden", "A flag or file hides a kubelet setting or variable. An error when it hides the change being applied.")
	KubeletConfigDirUnused   = failure("kubelet-config-dir-unused", "There are drop-ins that the kubelet never reads.")
	KubeletFileUnread        = warning("kubelet-file-unread", "A file, line or key looks like a kubelet setting, but nothing reads it.")
	KubeletCannotStart       = failure("kubelet-cannot-start", "The kubelet's files have a fault that keeps it from starting.")
	KubeletRestartPending    = warning("kubelet-restart-pending", "The running kubelet has other settings than its files.")
	KubeletChangeInterrupted = warning("kubelet-change-interrupted", "A change to the kubelet was cut off before it was confirmed.")
	KubeletDrainAdvised      = warning("kubelet-drain-advised", "A kubelet change does not reach pods that run, or may evict them.")
	KubeletNotReadBack       = warning("kubelet-not-read-back", "The kubelet is healthy after a change, but its values could not be read from /configz.")
	KubeletFieldNotRolledOut = failure("kubelet-field-not-rolled-out", "cluster.yaml changes a kubelet field that the agent does not take.")
	KubeletNodeNotReady      = failure("kubelet-node-not-ready", "A node cannot take part in a rollout: it is not Ready, has no agent, or is in no pool.")
	KubeletRevisionFailed    = failure("kubelet-revision-failed", "A node could not apply the kubelet revision that it was assigned.")

	VersionSkew             = failure("version-skew", "The upgrade skips a minor release, goes back, or leaves a component too far behind.")
	InTreeProvider          = failure("in-tree-provider", "The in-tree vSphere provider is in use. A warning on import.")
	NodeIPUnset             = failure("node-ip-unset", "A node with an external provider has no --node-ip.")
	KubeletFlagRemoved      = failure("kubelet-flag-removed", "The kubelet has a flag that the target release refuses.")
	ControlPlaneFlagRemoved = failure("control-plane-flag-removed", "A control plane component has a flag that the target release refuses.")
	KubeadmFlagsUnreadable  = failure("kubeadm-flags-unreadable", "kubeadm cannot parse kubeadm-flags.env.")
	CgroupV1                = failure("cgroup-v1", "A host uses cgroup v1, on which the target kubelet does not start.")
	InTreeVolumes           = failure("in-tree-volumes", "There are in-tree vSphere volumes that the CSI driver does not serve.")
	ImageRegistryGone       = failure("image-registry-gone", "An image comes from a registry that was shut down. A warning on import.")
	KubeadmConfigUnreadable = failure("kubeadm-config-unreadable", "The target's kubeadm cannot read kubeadm-config or kubelet-config. A warning where `upgrade apply` repairs that.")
	DrainNeeded             = failure("drain-needed", "The node cannot drain itself, or holds pods that a drain would destroy.")
	UpgradeUnverified       = failure("upgrade-unverified", "After an upgrade, the kubelet's version or one of its settings is not as planned.")
	MigrateUnsafe           = firm("migrate-unsafe", "`migrate` has not run for this node, or the cluster uses another cloud's provider.")
	UpgradeUnfinished       = warning("upgrade-unfinished", "A node's upgrade has begun, and is neither finished nor undone.")
	UpgradeUnderWay         = firm("upgrade-under-way", "A node has begun its upgrade, and has neither finished nor undone it.")
	NotRestored             = warning("not-restored", "A restore leaves something as the upgrade left it.")
	EditWillBeLost          = warning("edit-will-be-lost", "kubeadm's upgrade would undo an edit made by hand.")

	KeyNotInEffect = warning("key-not-in-effect", "A key is in the file, but its reader ignores it.")
	NotImported    = warning("not-imported", "A setting has no place in cluster.yaml.")
	ValueNeeded    = warning("value-needed", "cluster.yaml needs a value that neither the files nor vCenter hold.")

	ProviderIDMissing    = failure("provider-id-missing", "A Node has no provider ID.")
	ProviderIDWrong      = failure("provider-id-wrong", "A Node's provider ID does not name its own VM.")
	NodeOutsideScope     = failure("node-outside-scope", "A Node's VM is outside the cluster's folders or datacenters.")
	NodeUninitialized    = failure("node-uninitialized", "The cloud provider has not initialised a Node.")
	BootstrapDeadlock    = failure("bootstrap-deadlock", "The cloud provider waits for something that waits for the cloud provider.")
	CloudProviderMissing = failure("cloud-provider-missing", "No cloud provider runs, although the Nodes need one.")
	CredentialsRejected  = failure("credentials-rejected", "vCenter rejects the login that an addon holds.")
	TrustStale           = failure("trust-stale", "An addon's thumbprint or CA does not fit vCenter's certificate.")
	VolumeStuck          = failure("volume-stuck", "A volume is still attached to a dead or deleted node.")
	AddonConfigInvalid   = failure("addon-config-invalid", "An addon's configuration is missing, or is one with which it does not start.")
	CSINotRunning        = failure("csi-not-running", "The CSI controller has no ready pod.")
	NodeNotReady         = warning("node-not-ready", "A Node is not Ready, for no reason that lies in vSphere.")
	NodeOutOfService     = warning("node-out-of-service", "A Node is back and still has the out-of-service taint.")
	RecoverUnsafe        = firm("recover-unsafe", "There is no proof that the node's VM has stopped writing to its volumes.")
	RemoveUnsafe         = firm("remove-unsafe", "Removing the node now could lose data, or cut the cluster off from its API server.")
	EtcdQuorum           = firm("etcd-quorum", "Without this control plane, etcd would have no quorum.")
	Drift                = warning("drift", "The running cluster differs from cluster.yaml.")

	WrongCluster       = firm("wrong-cluster", "The kubeconfig leads to another cluster than that of cluster.yaml.")
	AddonNotOurs       = firm("addon-not-ours", "A cloud provider or CSI driver was installed by other means, and --adopt is not given or cannot take it over.")
	AddonDowngrade     = failure("addon-downgrade", "The cloud provider or the CSI driver would go back to an earlier release.")
	CSIIdentityChanged = failure("csi-identity-changed", "The CSI cluster ID or topology keys would change, and volumes depend on them.")
	CSIInUse           = failure("csi-in-use", "The CSI driver would be removed while it has volumes.")
	ObjectKept         = warning("object-kept", "A Namespace, CRD, volume or claim has left the addons, and is not deleted since data would go with it.")

	ClusterLocked = firm("cluster-locked", "A kubelet rollout or a removal holds the cluster's lock.")
	NotChecked    = info("not-checked", "Something could not be read, so the checks that need it did not run.")
)

// Catalogue lists every check. `check --list` and the reference page are made from it.
func Catalogue() []Group {
	return []Group{
		{"identity", []Check{
			FolderNotFound, DatacenterNotFound, NoControlPlane, VMSkipped, VMPoweredOff, VMUnreachable, ToolsNotRunning, UUIDDuplicate,
			NodeNameDuplicate, NodeNameInvalid, NodeEntryUnused, HostnameTwin, DatacenterName,
		}},
		{"addresses", []Check{
			AddressAmbiguous, AddressMissing, AddressDuplicate, AddressDisagrees, SubnetOverlap, EndpointInUse, EndpointOffLink, ControlPlaneDHCP,
		}},
		{"placement", []Check{
			ZoneMissing, ZoneInvalid, ZoneDisagrees, ControlPlanePlacement, ControlPlaneSize, ControlPlaneEven,
			VSphereVersionOld, TLSInsecure, CertificateExpiring, AddonVersionUnknown, ThumbprintUnused, SecretInManifests,
		}},
		{"with CSI", []Check{
			DiskUUIDOff, HardwareVersionOld, UserWithoutDomain, PrivilegeMissing, DatastoreNotShared, NoPVSCSI, CBTMixed,
		}},
		{"on a node", []Check{
			VMUnknown, NodeMismatch, NodeInUse, NodeNameTaken, ClusterExists, CAMismatch, TokenRejected, NotRoot,
			ProgramMissing, RuntimeMissing, NameUnresolved, NodeUnready, NoPodNetwork,
		}},
		{"bundle", []Check{
			BundleOutdated, ImageTagsAssumed,
		}},
		{"kubelet", []Check{
			KubeletSettingHidden, KubeletConfigDirUnused, KubeletFileUnread, KubeletCannotStart, KubeletRestartPending, KubeletChangeInterrupted,
			KubeletDrainAdvised, KubeletNotReadBack, KubeletFieldNotRolledOut, KubeletNodeNotReady, KubeletRevisionFailed,
		}},
		{"upgrade", []Check{
			VersionSkew, InTreeProvider, NodeIPUnset, KubeletFlagRemoved, ControlPlaneFlagRemoved, KubeadmFlagsUnreadable,
			CgroupV1, InTreeVolumes, ImageRegistryGone, EditWillBeLost,
			KubeadmConfigUnreadable, DrainNeeded, UpgradeUnverified, UpgradeUnfinished, UpgradeUnderWay, NotRestored, MigrateUnsafe,
		}},
		{"import", []Check{
			KeyNotInEffect, NotImported, ValueNeeded,
		}},
		{"running cluster", []Check{
			ProviderIDMissing, ProviderIDWrong, NodeOutsideScope, NodeUninitialized, BootstrapDeadlock, CloudProviderMissing,
			CredentialsRejected, TrustStale, VolumeStuck, AddonConfigInvalid, CSINotRunning, NodeNotReady, NodeOutOfService,
			RecoverUnsafe, RemoveUnsafe, EtcdQuorum, Drift,
		}},
		{"apply", []Check{
			WrongCluster, AddonNotOurs, AddonDowngrade, CSIIdentityChanged, CSIInUse, ObjectKept,
		}},
		{"any command", []Check{
			ClusterLocked, NotChecked,
		}},
	}
}
