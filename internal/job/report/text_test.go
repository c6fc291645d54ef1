package report

import (
	"net/netip"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

func TestTextKeepsOnlyKnownWordsAndFigures(t *testing.T) {
	for text, want := range map[string]string{
		"run `kubeadm-vsphere check --print-roles`.":                 "run `kubeadm-vsphere check --print-roles`.",
		"3 of v1.34.3 at 2027-01-02, 1m30s, 16Gi, port 10250":        "3 of v1.34.3 at 2027-01-02, 1m30s, 16Gi, port 10250",
		"pod payroll/ledger-0 of Payroll, 4711081547":                "pod word-1/word-2 of WORD-1, word-3",
		"storage-backup and backup.storage and größe and 東京":         "word-1 and word-2.word-3 and word-4 and word-5",
		"dial tcp 203.0.113.9:443: connection refused":               "dial tcp 10.0.0.1:443: connection refused",
		"203.0.113.9-203.0.113.8 in 203.0.113.0/24, not 127.0.0.1":   "10.0.0.1-10.0.0.0 in 10.0.0.0/24, not 127.0.0.1",
		"[2a00:1450::9]:443 and node:2a00:1450::9 in 2a00:1450::/32": "[2001:db8::1]:443 and node:2001:db8::1 in 2001:db8::/32",
		"fe80::250:56ff:fe11:2233, 00:50:56:11:22:33":                "fe80:db8::1, id-1",
		"203.000.113.009 and 203.0.113":                              "word-1.word-2.word-3.word-4 and word-1.word-5.word-3",
		"https://user:the password@proxy:3128":                       "https://[redacted]@word-1:3128",
		"token abcdef.0123456789abcdef, P@ss!w0rd#":                  "token word-1.word-2, WORD-3@word-4",

		"vsphere://42010001-0405-0607-0809-0a0b0c0d0e0f is 01000142-0504-0706-0809-0a0b0c0d0e0f": "vsphere://uuid-1 is uuid-1-swapped",
	} {
		if got := newReplacer().text(text); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestAKnownNameHasOneAliasInFieldsAndInText(t *testing.T) {
	r := newReplacer()
	r.learnLogins([]bootstrap.Account{{User: `CORP\backup`, Password: "the node is ready"}, {User: "reader", Password: "password"}})
	r.learn(podKind, "kube-apiserver-storage")
	for _, c := range []struct{ got, want string }{
		{r.name(vmKind, "storage"), "vm-1"},
		{r.name(nodeKind, "Storage.corp.test"), "VM-1.domain-1.domain-2"},
		{r.name(networkKind, "VM Network (old)"), "NETWORK-1"},
		{r.name(vmKind, "new/old"), "vm-2"},
		{r.path(vmKind, "/quorum/vm/a/new%2fold"), "/folder-1/vm/folder-2/vm-2"},
		{r.diskFile("[shared] storage/storage.vmdk"), "[datastore-1] vm-1/vm-1.file-1"},
		{r.text("a VM storage at /quorum/vm/new%2fold"), "a VM vm-1 at /folder-1/vm/vm-2"},
		{r.text("the network VM Network (old) has storage.corp.test."), "the network NETWORK-1 has vm-1.domain-1.domain-2."},
		{r.text("kube-system/kube-apiserver-storage"), "kube-system/kube-apiserver-vm-1"},
		{r.text(`the password of CORP\backup is the node is ready`), "the password of USER-1 is [redacted]"},
	} {
		if c.got != c.want {
			t.Errorf("got %s, want %s", c.got, c.want)
		}
	}
}

// Each of these names is made of the vocabulary's words.
func TestAKnownNameIsReplacedHoweverItIsWritten(t *testing.T) {
	for text, want := range map[string]string{
		"did you mean Oracle Backup? Otherwise set it":      "did you mean NETWORK-1? Otherwise set it",
		"[shared] Oracle Backup/Oracle Backup.vmdk":         "[shared] NETWORK-1/NETWORK-1.word-1",
		"Oracle Backup_1 and Oracle Backup2":                "WORD-1 and WORD-2",
		`"Red \"Amazon\"" cannot be`:                        `"NODE-1" cannot be`,
		`user "ORACLE\\mark" is not ORACLE\mark`:            `user "USER-1" is not USER-1`,
		"(old) storage has the password [the node]; and so": "vm-1 has the password [redacted] and so",
		`no VM matches "Legacy Service*" or "archive"`:      `no VM matches "VM-1" or "vm-2"`,
	} {
		r := newReplacer()
		r.learnLogins([]bootstrap.Account{{User: `ORACLE\mark`, Password: "[the node];"}})
		r.learn(networkKind, "Oracle Backup")
		r.learn(nodeKind, `Red "Amazon"`)
		r.learn(vmKind, "(old) storage")
		r.learnCluster(&bootstrap.Cluster{Pools: []bootstrap.Pool{{VMs: []string{"Legacy Service*", "archive"}}}})
		if got := r.text(text); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestAPathInAHomeFolderKeepsOnlyItsLastPart(t *testing.T) {
	for text, want := range map[string]string{
		"/home/mark/oracle/cluster.yaml: cannot be read": "/file-1/cluster.yaml: cannot be read",
		`open "/Users/mark/config"`:                      `open "/FILE-1/config"`,
		"read /home/mark: is a folder":                   "read /file-1: is a folder",
		"/etc/kubernetes/admin.conf":                     "/etc/kubernetes/admin.conf",
	} {
		if got := newReplacer().text(text); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestAThingThatIsCalledWhatItIsSpoilsNoSentence(t *testing.T) {
	const sentence = "the cloud provider of this cluster has no datacenter in vCenter"
	r := newReplacer()
	r.learn(namespaceKind, "cloud", "provider")
	for _, c := range []struct{ got, want string }{
		{r.path(hostKind, "/Datacenter/host/Cluster/esx.corp.test"), "/Datacenter/host/Cluster/host-1.domain-1.domain-2"},
		{r.name(serverKind, "vcenter.corp.test"), "vcenter.domain-1.domain-2"},
		{r.text(sentence), sentence},
	} {
		if c.got != c.want {
			t.Errorf("got %s, want %s", c.got, c.want)
		}
	}
}

func TestAProductKeepsItsWholeVersion(t *testing.T) {
	for text, want := range map[string]string{
		"Flatcar Container Linux by Kinvolk 3815.2.5 (Oklo)": "Flatcar 3815.2.5",
		"Ubuntu 24.04.1 LTS": "Ubuntu 24.04.1",
	} {
		if got := newReplacer().product(text); got != want {
			t.Errorf("%s became %s, want %s", text, got, want)
		}
	}
}

func FuzzAddressesKeepTheirSubnets(f *testing.F) {
	f.Add("203.0.113.77", "203.0.113.78", 30)
	f.Add("203.0.113.77", "203.0.113.80", 28)
	f.Add("172.16.4.1", "203.0.113.80", 0)
	f.Add("2a00:1450::9", "2a00:1450:0:1::9", 63)
	f.Add("2a00:1450::9", "2a00:1450:0:1::9", 64)
	f.Fuzz(func(t *testing.T, first, second string, bits int) {
		a, _ := netip.ParseAddr(first)
		b, _ := netip.ParseAddr(second)
		subnet, err := a.Prefix(bits)
		if err != nil || !subnet.Addr().IsGlobalUnicast() && bits > 0 || !a.IsGlobalUnicast() || !b.IsGlobalUnicast() || b.Zone() != "" {
			return
		}
		r := newReplacer()
		newB, newSubnet, newA := r.address(b), r.prefix(subnet), r.address(a)
		if !newSubnet.Contains(newA) || newSubnet.Contains(newB) != subnet.Contains(b) || (newA == newB) != (a.WithZone("") == b) {
			t.Errorf("%s, %s and %s became %s, %s and %s", a, b, subnet, newA, newB, newSubnet)
		}
	})
}
