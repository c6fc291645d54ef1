package doctor

// volumeFault is a kind of failure to attach or detach, whose text from vCenter does not give the cause.
type volumeFault struct {
	// signs are parts of the driver's message. Any one is enough.
	signs      []string
	cause, fix string
}

var (
	detachFaults = []volumeFault{{
		[]string{"Invalid configuration for device", "InvalidDeviceSpec", "part of a snapshot"},
		"a snapshot of the VM, which locks the disk to it; backup software takes them too",
		"delete the VM's snapshots in vCenter, and keep nodes out of VM backups",
	}}
	attachFaults = []volumeFault{{
		[]string{"ResourceInUse", "is in use", "Failed to lock the file", "FileLocked"},
		"that another VM still has the disk, such as a former node or a backup proxy",
		"find that VM under the volume's details in the vSphere Client, and detach the disk there without deleting its files",
	}, {
		[]string{"VSLM task failed", "vim.fault.InvalidState", "Failed to add disk", "change tracking"},
		"changed block tracking, which backup software has turned on for the disk and which is off for this VM",
		"give all nodes the same ctkEnabled setting",
	}, {
		[]string{"Invalid configuration for device", "InvalidDeviceSpec"},
		"that the disk was moved with a VM to another datastore, or is part of a VM's snapshot",
		"delete the snapshots of the VM that had it last, and check where its files are",
	}, {
		[]string{"MissingController", "SCSI controller", "TooManyDevices"},
		"that the VM has no free slot on a paravirtual SCSI controller",
		"add such a controller to the VM",
	}, {
		[]string{"fault.NotSupported", "not supported on the object"},
		"a VM whose hardware version is below 15",
		"upgrade the VM's compatibility",
	}}
	eitherFaults = []volumeFault{{
		[]string{"NoPermission", "Permission to perform this operation was denied"},
		"a privilege that the driver's account lacks",
		"compare its roles with `kubeadm-vsphere check --print-roles`",
	}, {
		[]string{"InvalidLogin", "incorrect user name or password", "NotAuthenticated", "session is not authenticated"},
		"a password that has changed, or a session that vCenter has ended",
		"put the present password in the driver's Secret, and restart the CSI controller",
	}, {
		[]string{"HostNotConnected", "Unable to communicate with the remote host"},
		"that vCenter does not reach the VM's host, and so cannot change the VM",
		"reconnect the host; if it is dead, cut its power, remove it from vCenter's inventory and run `kubeadm-vsphere recover --vm-deleted`",
	}, {
		[]string{"InaccessibleDatastore", "not accessible"},
		"that the VM's host does not reach the volume's datastore",
		"mount the datastore on that host, or move the VM to a host that has it",
	}, {
		[]string{"Failed to retrieve datastore", "not registered as", "not a CNS volume", "vim.fault.NotFound", "could not be found"},
		"a disk that was deleted, moved or unregistered outside Kubernetes, as by another cluster with the same cluster ID",
		"look for it under Container Volumes in the vSphere Client, and restore it or register it again",
	}}
)

// explainFault returns what to add to the driver's message, which may be nothing, and the fix.
func explainFault(message string, faults []volumeFault) (cause, fix string) {
	const retries = "the driver tries again by itself; never remove the attachment's finalizer"
	for _, known := range [][]volumeFault{eitherFaults, faults} {
		for _, fault := range known {
			if containsAny(message, fault.signs...) {
				return "\nthe likely cause is " + fault.cause, fault.fix + "; " + retries
			}
		}
	}
	return "", "see the failed task on the VM in vCenter, and mend what it names; " + retries
}
