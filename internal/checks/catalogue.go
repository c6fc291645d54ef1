package checks

// The groups.
const (
	identity   group = "identity"
	addresses  group = "addresses"
	placement  group = "placement"
	withCSI    group = "with CSI"
	onNode     group = "on a node"
	bundle     group = "bundle"
	kubelet    group = "kubelet"
	upgrade    group = "upgrade"
	importing  group = "import"
	running    group = "running cluster"
	apply      group = "apply"
	overSSH    group = "over SSH"
	hosts      group = "hosts"
	up         group = "plan and up"
	machines   group = "machines"
	backups    group = "backup and restore"
	anyCommand group = "any command"
)

// The checks, in the order of `check --list`. An id, once released, keeps its meaning for good.
var (
	FolderNotFound = identity.failure("folder-not-found",
		"A folder of cluster.yaml does not exist, or the account may not see it.")
	DatacenterNotFound = identity.failure("datacenter-not-found",
		"A datacenter of cluster.yaml does not exist, or the account may not see it.")
	NoControlPlane = identity.failure("no-control-plane",
		"No VM belongs to a pool with the role control-plane.")
	VMSkipped = identity.info("vm-skipped",
		"A VM in the folders is a template, a placeholder, half made, or in no pool. A warning for an unreachable VM of a pool.")
	VMPoweredOff = identity.failure("vm-powered-off",
		"A node's VM is powered off or suspended. A warning where the cluster or the earlier bundle knows the node.")
	VMUnreachable = identity.failure("vm-unreachable",
		"vCenter has lost contact with a node's VM, so its data may be stale. A warning where the node is known.")
	ToolsNotRunning = identity.failure("tools-not-running",
		"VMware Tools is not running, or reports no host name. A warning where the node is known.")
	UUIDDuplicate = identity.failure("uuid-duplicate",
		"Another VM in the datacenter has a node's BIOS UUID.")
	NodeNameDuplicate = identity.failure("node-name-duplicate",
		"Two VMs would get the same Node name.")
	NodeNameInvalid = identity.failure("node-name-invalid",
		"A host name or VM name cannot be a Node's name.")
	NodeEntryUnused = identity.warning("node-entry-unused",
		"An entry under nodes names no VM of a pool.")
	HostnameTwin = identity.warning("hostname-twin",
		"A VM outside the cluster reports a node's host name. Not raised for a Node that is seen to have its provider ID.")
	DatacenterName = identity.failure("datacenter-name",
		"A datacenter's path holds a comma, at which the addons split it.")

	AddressAmbiguous = addresses.failure("address-ambiguous",
		"More than one address could be a node's IP.")
	AddressMissing = addresses.failure("address-missing",
		"No address of a VM can be its node IP.")
	AddressDuplicate = addresses.failure("address-duplicate",
		"Two nodes have the same node IP.")
	AddressDisagrees = addresses.failure("address-disagrees",
		"The cloud provider would choose another address than the kubelet's.")
	AddressInUse = addresses.warning("address-in-use",
		"A running VM that is no node holds a node's IP on the same port group.")
	SubnetOverlap = addresses.failure("subnet-overlap",
		"The pod or service subnets overlap each other, a node's address, the endpoint or vCenter. "+
			"A warning for the rest of a node's networks.")
	PodSubnetSmall = addresses.warning("pod-subnet-small",
		"A pod subnet has no room for a podCIDR for every node.")
	PodNetworkMismatch = addresses.failure("pod-network-mismatch",
		"A pod network needs other pod subnets than the cluster has. A warning where they fit some Nodes.")
	PodNetworkConflict = addresses.failure("pod-network-conflict",
		"Beside network.plugin, another pod network is under manifests, or runs in the cluster.")
	PodNetworkUnroutable = addresses.failure("pod-network-unroutable",
		"The built-in Flannel could not route between the node IPs: host-gw across subnets, or two IP families on two NICs.")
	EndpointInUse = addresses.failure("endpoint-in-use",
		"With kubeVIP, another VM holds the endpoint's address.")
	EndpointOffLink = addresses.warning("endpoint-off-link",
		"With kubeVIP, the endpoint's address is outside a control plane's subnet.")
	ControlPlaneDHCP = addresses.warning("control-plane-dhcp",
		"A control plane's node IP is leased. `init` and `join` see that on the node; VMware Tools on Linux does not report it.")

	ZoneMissing = placement.failure("zone-missing",
		"A node has no region or zone tag where the addons look.")
	ZoneInvalid = placement.failure("zone-invalid",
		"A tag's name cannot be a label value, or an object has two tags of one category.")
	ZoneDisagrees = placement.failure("zone-disagrees",
		"The cloud provider and the CSI driver would find different zones.")
	ZoneTagMisplaced = placement.failure("zone-tag-misplaced",
		"With CSI topology, a node's zone or region tag is also on something other than a datacenter, host folder, cluster or host.")
	ControlPlanePlacement = placement.warning("control-plane-placement",
		"Losing one ESXi host would cost etcd its quorum.")
	ControlPlaneSize = placement.failure("control-plane-size",
		"A control plane has less than kubeadm's 2 CPUs or 1700 MB.")
	ControlPlaneEven = placement.warning("control-plane-even",
		"The number of control planes is even.")
	VSphereVersionOld = placement.failure("vsphere-version-old",
		"vCenter or a host is older than the addons need.")
	TLSInsecure = placement.warning("tls-insecure",
		"A vCenter's certificate is not verified.")
	CertificateExpiring = placement.warning("certificate-expiring",
		"A vCenter's certificate expires within 30 days. An error once it has expired, if a thumbprint pins it.")
	AddonVersionUnknown = placement.warning("addon-version-unknown",
		"No addon release is known for this Kubernetes minor, so the newest earlier one is used.")
	ThumbprintUnused = placement.warning("thumbprint-unused",
		"The addons would ignore a vCenter's thumbprint: behind a proxy, at an IPv6 address, or with CSI and several vCenters.")
	SecretInManifests = placement.failure("secret-in-manifests",
		"A Secret under manifests would put its content in the bundle.")

	DiskUUIDOff = withCSI.failure("disk-uuid-off",
		"disk.EnableUUID is off, so volumes attach but do not mount.")
	HardwareVersionOld = withCSI.failure("hardware-version-old",
		"A VM's hardware version is below 15.")
	UserWithoutDomain = withCSI.failure("user-without-domain",
		"The CSI driver would not start with this user name.")
	PrivilegeMissing = withCSI.failure("privilege-missing",
		"The addons' account lacks a privilege that the CSI driver needs. A warning for a datastore that the driver can do without.")
	DatastoreNotShared = withCSI.failure("datastore-not-shared",
		"No datastore, or not a StorageClass's, is mounted on the hosts of all nodes or, with CSI topology, on all hosts of a zone.")
	StoragePolicyNotFound = withCSI.failure("storage-policy-not-found",
		"No vCenter has the storage policy that a StorageClass names.")
	FileVolumesWithoutVSAN = withCSI.warning("file-volumes-without-vsan",
		"A StorageClass for file (NFS) volumes has no vSAN datastore, the only kind on which the driver makes them.")
	CSIKubeletDir = withCSI.failure("csi-kubelet-dir",
		"A pool's kubelet has another folder than the CSI node plugin. A warning for control planes that keep the usual one.")
	NoPVSCSI = withCSI.warning("no-pvscsi",
		"A VM has no paravirtual SCSI controller, the only kind to which volumes attach.")
	CBTMixed = withCSI.warning("cbt-mixed",
		"Changed block tracking is on for some nodes and off for others.")

	VMUnknown = onNode.guard("vm-unknown",
		"The VM that a command runs on is not in the plan, or does not tell its UUID.")
	NodeMismatch = onNode.guard("node-mismatch",
		"--node, --pool, --control-plane or the command itself contradicts the plan for this VM.")
	NodeInUse = onNode.guard("node-in-use",
		"kubeadm has made this VM into another node, or has begun to.")
	NodeNameTaken = onNode.guard("node-name-taken",
		"The Node's name is bound to another VM.")
	ClusterExists = onNode.guard("cluster-exists",
		"The endpoint already serves a cluster, and init would start a second one.")
	CAMismatch = onNode.guard("ca-mismatch",
		"The server at the endpoint does not prove the CA that the hash names.")
	TokenRejected = onNode.guard("token-rejected",
		"The cluster does not accept the bootstrap token.")
	NotRoot = onNode.guard("not-root",
		"The command does not run as root.")
	ProgramMissing = onNode.failure("program-missing",
		"kubeadm or the kubelet is not installed.")
	RuntimeMissing = onNode.failure("runtime-missing",
		"There is no socket of a container runtime.")
	NameUnresolved = onNode.failure("name-unresolved",
		"The endpoint's name, or on a control plane a vCenter's, does not resolve on the host or for the CSI controller.")
	NodeUnready = onNode.failure("node-unready",
		"A Node is NotReady before a migration, or stays so after a join and not for want of a pod network.")
	NoPodNetwork = onNode.info("no-pod-network",
		"A Node that has just joined waits for a pod network (CNI).")

	BundleOutdated = bundle.failure("bundle-outdated",
		"With render --diff, the bundle differs from what would be rendered now; with apply, its addons lack a node that is down.")
	ControlPlaneFlagUnknown = bundle.failure("control-plane-flag-unknown",
		"No known release of a control plane component has a flag or feature gate that it is given. "+
			"From 1.35 on, a warning for another component's flag.")
	PathNotMounted = bundle.warning("path-not-mounted",
		"A control plane component's flag names a file that no volume of its pod provides.")
	SecretInFiles = bundle.failure("secret-in-files",
		"A file of controlPlane.files holds a key or a token, which would be in the bundle and in the join configuration.")
	ImageTagsAssumed = bundle.warning("image-tags-assumed",
		"No kubeadm of the cluster's version is on PATH, so the tags of coredns, etcd and pause are another patch release's.")

	KubeletSettingHidden = kubelet.warning("kubelet-setting-hidden",
		"A flag or file hides a kubelet setting or variable. An error when it hides a change or a rolled-out setting.")
	KubeletConfigDirUnused = kubelet.failure("kubelet-config-dir-unused",
		"There are drop-ins that the kubelet never reads.")
	KubeletFileUnread = kubelet.warning("kubelet-file-unread",
		"A file, line or key looks like a kubelet setting, but nothing reads it. An error when a new node would lose kubeadm's flags.")
	KubeletCannotStart = kubelet.failure("kubelet-cannot-start",
		"The kubelet's files have a fault that keeps it from starting.")
	CgroupDriverMismatch = kubelet.warning("cgroup-driver-mismatch",
		"The kubelet and the container runtime are given different cgroup drivers.")
	KubeletRestartPending = kubelet.warning("kubelet-restart-pending",
		"The running kubelet has other settings than its files.")
	KubeletChangeInterrupted = kubelet.warning("kubelet-change-interrupted",
		"A change to the kubelet was cut off before it was confirmed.")
	KubeletDrainAdvised = kubelet.warning("kubelet-drain-advised",
		"A kubelet change does not reach pods that run, or may evict them.")
	KubeletNotReadBack = kubelet.warning("kubelet-not-read-back",
		"The kubelet is healthy after a change, but its values could not be read from /configz.")
	KubeletFieldNotRolledOut = kubelet.failure("kubelet-field-not-rolled-out",
		"cluster.yaml changes a kubelet field that the agent does not take.")
	KubeletNodeNotReady = kubelet.failure("kubelet-node-not-ready",
		"A node cannot take part in a rollout: it is not Ready, has no agent, or is in no pool.")
	KubeletRevisionFailed = kubelet.failure("kubelet-revision-failed",
		"A node could not apply the kubelet revision that it was assigned.")

	VersionSkew = upgrade.failure("version-skew",
		"The upgrade skips a minor release, goes back, or leaves a component too far behind.")
	InTreeProvider = upgrade.failure("in-tree-provider",
		"The in-tree vSphere provider is in use. A warning on import.")
	NodeIPUnset = upgrade.failure("node-ip-unset",
		"A node with an external provider has no --node-ip.")
	KubeletFlagRemoved = upgrade.failure("kubelet-flag-removed",
		"The kubelet has a flag that the target release refuses.")
	ControlPlaneFlagRemoved = upgrade.failure("control-plane-flag-removed",
		"A control plane component has a flag that the target release refuses.")
	KubeadmFlagsUnreadable = upgrade.failure("kubeadm-flags-unreadable",
		"kubeadm cannot parse kubeadm-flags.env.")
	CgroupV1 = upgrade.failure("cgroup-v1",
		"A host uses cgroup v1, on which the target kubelet does not start.")
	InTreeVolumes = upgrade.failure("in-tree-volumes",
		"There are in-tree vSphere volumes that the CSI driver does not serve.")
	ImageRegistryGone = upgrade.failure("image-registry-gone",
		"An image comes from a registry that was shut down. A warning on import.")
	EditWillBeLost = upgrade.warning("edit-will-be-lost",
		"kubeadm's upgrade would undo an edit made by hand.")
	KubeadmConfigUnreadable = upgrade.failure("kubeadm-config-unreadable",
		"The target's kubeadm cannot read kubeadm-config or kubelet-config. A warning where `upgrade apply` repairs that.")
	DrainNeeded = upgrade.failure("drain-needed",
		"The node cannot drain itself, or holds pods that a drain would destroy.")
	UpgradeUnverified = upgrade.failure("upgrade-unverified",
		"After an upgrade, the kubelet's version or one of its settings is not as planned.")
	UpgradeUnfinished = upgrade.warning("upgrade-unfinished",
		"A node's upgrade has begun, and is neither finished nor undone.")
	UpgradeUnderWay = upgrade.guard("upgrade-under-way",
		"A node has begun its upgrade, and has neither finished nor undone it.")
	NotRestored = upgrade.warning("not-restored",
		"A restore leaves something as the upgrade left it.")
	MigrateUnsafe = upgrade.guard("migrate-unsafe",
		"`migrate` has not run for this node, or the cluster uses another cloud's provider.")

	KeyNotInEffect = importing.warning("key-not-in-effect",
		"A key is in the file, but its reader ignores it.")
	NotImported = importing.warning("not-imported",
		"A setting has no place in cluster.yaml.")
	ValueNeeded = importing.warning("value-needed",
		"cluster.yaml needs a value that neither the files nor vCenter hold.")

	ProviderIDMissing = running.failure("provider-id-missing",
		"A Node has no provider ID.")
	ProviderIDWrong = running.failure("provider-id-wrong",
		"A Node's provider ID does not name its own VM.")
	NodeOutsideScope = running.failure("node-outside-scope",
		"A Node's VM is outside the cluster's folders or datacenters.")
	NodeUninitialized = running.failure("node-uninitialized",
		"The cloud provider has not initialised a Node.")
	BootstrapDeadlock = running.failure("bootstrap-deadlock",
		"The cloud provider waits for something that waits for the cloud provider.")
	CloudProviderMissing = running.failure("cloud-provider-missing",
		"No cloud provider runs, although the Nodes need one.")
	CredentialsRejected = running.failure("credentials-rejected",
		"vCenter rejects the login that an addon holds.")
	TrustStale = running.failure("trust-stale",
		"An addon's thumbprint or CA does not fit vCenter's certificate.")
	VolumeStuck = running.failure("volume-stuck",
		"A volume is still attached to a dead or deleted node.")
	AddonConfigInvalid = running.failure("addon-config-invalid",
		"An addon's configuration is missing, or is one with which it does not start.")
	CSINotRunning = running.failure("csi-not-running",
		"The CSI controller has no ready pod.")
	CSINodeNotRunning = running.failure("csi-node-not-running",
		"The CSI driver's node plugin is missing, not ready or not registered on a node.")
	ControlPlaneUnhealthy = running.failure("control-plane-unhealthy",
		"A control plane component is missing or not ready, or an etcd member is unhealthy.")
	DNSDown = running.failure("dns-down",
		"CoreDNS is missing or has no ready pod.")
	KubeProxyDown = running.failure("kube-proxy-down",
		"kube-proxy is on, and is missing or not ready on a node.")
	PodNetworkDown = running.failure("pod-network-down",
		"The network addon has no ready pod on a node.")
	PodTrafficBlocked = running.failure("pod-traffic-blocked",
		"TCP from a node to a pod on another node fails.")
	ClusterCertificateExpiring = running.warning("cluster-certificate-expiring",
		"A certificate of the control plane or a kubelet expires within 30 days. An error within 7, unless `up` is about to renew it.")
	CertificateNotRenewable = running.guard("certificate-not-renewable",
		"A certificate cannot be renewed here: its CA is external or has expired, or its kubelet has no Node.")
	MachineIDDuplicate = running.warning("machine-id-duplicate",
		"Several Nodes have one /etc/machine-id.")
	NodeNotReady = running.warning("node-not-ready",
		"A Node is not Ready, for no reason that lies in vSphere; or upgrade plan finds its kubelet silent. "+
			"An error in status, also for a VM that has not joined.")
	NodeOutOfService = running.warning("node-out-of-service",
		"A Node is back and still has the out-of-service taint.")
	WatcherDown = running.warning("watcher-down",
		"recoverWatch is set, and no watcher can free the volumes of a node that is powered off or, with fencing, none can fence.")
	RecoverUnsafe = running.guard("recover-unsafe",
		"There is no proof that the node's VM has stopped writing to its volumes.")
	RemoveUnsafe = running.guard("remove-unsafe",
		"Removing the node now could lose data, or cut the cluster off from its API server.")
	ResetUnsafe = running.guard("reset-unsafe",
		"A VM is not known to have left its cluster, or still has a volume mounted.")
	EtcdQuorum = running.guard("etcd-quorum",
		"Without this control plane, etcd would have no quorum.")
	Drift = running.warning("drift",
		"The running cluster differs from cluster.yaml.")

	WrongCluster = apply.guard("wrong-cluster",
		"The kubeconfig leads to another cluster than that of cluster.yaml.")
	AddonNotOurs = apply.guard("addon-not-ours",
		"A cloud provider or CSI driver was installed by other means, and --adopt is not given or cannot take it over.")
	AddonDowngrade = apply.failure("addon-downgrade",
		"The cloud provider or the CSI driver would go back to an earlier release.")
	CSIIdentityChanged = apply.failure("csi-identity-changed",
		"The CSI cluster ID or topology keys would change, and volumes depend on them.")
	CSIInUse = apply.failure("csi-in-use",
		"The CSI driver would be removed while it has volumes.")
	PodNetworkChanged = apply.failure("pod-network-changed",
		"The built-in Flannel would be removed, change its backend, or replace another pod network, which cuts running pods off.")
	ObjectKept = apply.warning("object-kept",
		"A Namespace, CRD, volume or claim has left the addons, and is not deleted since data would go with it.")

	HostUnreachable = overSSH.failure("host-unreachable",
		"SSH to a node fails, or gives no root.")
	HostKeyChanged = overSSH.guard("host-key-changed",
		"A node's SSH host key is not the one that is known for it.")
	HostKeyUnknown = overSSH.guard("host-key-unknown",
		"No SSH host key is known for a node, and nobody has vouched for the one that it shows.")
	HostWrongVM = overSSH.guard("host-wrong-vm",
		"The machine that answers SSH for a node is not the planned VM, by its SMBIOS UUID.")
	KubeconfigLifetime = overSSH.warning("kubeconfig-lifetime",
		"The cluster has signed the certificate of `kubeconfig` for another time than --ttl asks.")

	ProbeFailed = hosts.failure("probe-failed",
		"`host probe` gets no TCP connection to a target.")
	HostUnsupported = hosts.failure("host-unsupported",
		"Without install.command, a host lacks a package and has neither apt nor dnf, or has a kubeadm or kubelet of no package.")
	HostSettingConflict = hosts.failure("host-setting-conflict",
		"A file or unit that a host's owner has set up would keep the node from working. A warning if it only may, or if the node has joined.")

	ChangeUnsupported = up.guard("change-unsupported",
		"A running cluster cannot take a change, such as one to its subnets, its DNS domain, or a node's name or role.")
	ChangePending = up.warning("change-pending",
		"cluster.yaml has a change to the control plane or kube-proxy that only `up` makes.")
	ChangeInterrupted = up.guard("change-interrupted",
		"A change to a control plane is under way, or was cut off and is not yet undone.")
	EncryptionUnsafe = up.guard("encryption-unsafe",
		"A step could leave a Secret that some API server cannot read.")
	ControlPlaneUnreachable = up.guard("control-plane-unreachable",
		"A control plane is down or cannot be asked, so `up` changes nothing.")
	NodeFailed = up.guard("node-failed",
		"The work on a node has stopped part way, or was not begun because too many others had.")

	TemplateNotFound = machines.failure("template-not-found",
		"A pool's template or library item does not exist, or the account may not see it. It can be ignored while no VM has to be made.")
	TemplateUnusable = machines.guard("template-unusable",
		"A pool's template cannot give the VM that cluster.yaml describes: it runs, has no disk, or has a larger one.")
	PlacementNotFound = machines.guard("placement-not-found",
		"A compute cluster, resource pool, host or datastore of placement does not exist, or no host there can take the VM.")
	NetworkNotFound = machines.guard("network-not-found",
		"No host of a placement has a network of machines, or several networks have its name.")
	DatastoreFull = machines.failure("datastore-full",
		"A datastore has less free space than the new VMs' disks may take.")
	AddressPoolExhausted = machines.guard("address-pool-exhausted",
		"A range of machines has fewer free addresses than there are VMs to make.")
	EndpointUnheld = machines.warning("endpoint-unheld",
		"The endpoint of a new cluster is in a range of machines, and neither kube-vip nor a VM will have that address.")
	MachinePrivilegeMissing = machines.failure("machine-privilege-missing",
		"The account that changes VMs lacks a privilege that a change needs.")
	VMNotOurs = machines.failure("vm-not-ours",
		"A VM that would have to be changed does not carry this cluster's mark. Ignored or not, it is left as it is.")
	VMOutdated = machines.warning("vm-outdated",
		"A VM was made from another template, size, placement or networks than cluster.yaml has now. `replace` makes it anew.")
	PowerOnUnsafe = machines.failure("power-on-unsafe",
		"A VM stays off: it has no Node, or it has volumes and its Node is out of service or unread. Ignored or not, it is left as it is.")
	AntiAffinityOff = machines.info("anti-affinity-off",
		"No DRS rule keeps the control planes apart, for lack of DRS, of the privilege or of hosts. They are spread over the hosts when made.")

	BackupStale = backups.warning("backup-stale",
		"A control plane's newest backup is older than two periods, or a backup is from an etcd member without a quorum.")
	RestoreUnsafe = backups.guard("restore-unsafe",
		"An etcd member is not proved stopped, or the control plane cannot be rebuilt from this archive or node.")
	RestoreUnfinished = backups.guard("restore-unfinished",
		"A restore has begun on a control plane, and has not ended.")
	OldMemberLeft = backups.warning("old-member-left",
		"A control plane was off during a restore, and still holds the etcd member of before.")
	VolumeMismatch = backups.warning("volume-mismatch",
		"The restored cluster and vCenter disagree on a volume, or on where it is attached.")

	ClusterLocked = anyCommand.guard("cluster-locked",
		"A kubelet rollout, a removal or a change to a control plane holds the cluster's lock.")
	NotChecked = anyCommand.info("not-checked",
		"Something could not be read, so the checks that need it did not run.")
)
