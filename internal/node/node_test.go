package node

import (
	"errors"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/nodetest"
)

func TestAVMIsKnownByItsUUIDAndNeverByItsHostName(t *testing.T) {
	plan := nodetest.DualStack(t)
	for when, test := range map[string]struct{ serial, uuid, flag, want string }{
		"by its serial":            {serial: nodetest.SerialOf + "02", want: "is w-1"},
		"by its system UUID":       {uuid: "42010203-0405-0607-0809-0a0b0c0d0e02", want: "is w-1"},
		"in the other byte order":  {uuid: "03020142-0504-0706-0809-0A0B0C0D0E02", want: "is w-1"},
		"--node agrees":            {serial: nodetest.SerialOf + "02", flag: "w-1", want: "is w-1"},
		"--node without SMBIOS":    {flag: "w-1", want: "is w-1"},
		"--node names another":     {serial: nodetest.SerialOf + "02", flag: "cp-1", want: "node-mismatch cp-1…this VM is w-1"},
		"--node on a replacement":  {serial: nodetest.SerialOf + "99", flag: "w-1", want: "node-mismatch w-1…" + nodetest.WorkerID},
		"--node is mistyped":       {flag: "w1", want: "wrong input…w-1"},
		"only the host name fits":  {serial: nodetest.SerialOf + "99", want: "vm-unknown cp-1…0e99) is not among the 2 nodes"},
		"nothing but a host name":  {want: "vm-unknown…--node"},
		"the serial wins the UUID": {serial: nodetest.SerialOf + "02", uuid: "42010203-0405-0607-0809-0a0b0c0d0e01", want: "is w-1"},
	} {
		h, _ := hosttest.New(t, map[string]string{
			nodetest.SerialFile: test.serial, nodetest.UUIDFile: test.uuid, "/proc/sys/kernel/hostname": "cp-1\n",
		})
		self, err := Identify(h, plan, test.flag)
		got := nodetest.Outcome(err)
		if err == nil {
			got = "is " + self.Name
		}
		nodetest.Expect(t, when, got, test.want)
		if errors.Is(err, ErrUnlisted) != (when == "only the host name fits") {
			t.Errorf("%s: whether openJoin may take the VM is wrong", when)
		}
	}
}

func TestOnlyRootMayChangeALiveNode(t *testing.T) {
	h, machine := hosttest.New(t, nil)
	machine.Unprivileged = true
	nodetest.Expect(t, "for real", nodetest.Outcome(NeedRoot(h)), "not-root")
	h.Gate.DryRun = true
	nodetest.Expect(t, "in a dry run", nodetest.Outcome(NeedRoot(h)), "")
}
