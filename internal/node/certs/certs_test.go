package certs

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/certs/certstest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
)

const (
	year   = 365 * day
	server = "https://127.0.0.1:1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newWorker(t *testing.T, ca certstest.Pair, name string, left time.Duration) (*host.Host, *hosttest.Machine) {
	files := ca.Worker(t, name, server, left)
	files[host.KubeletConfig] = kubelettest.Head + "rotateCertificates: true\n"
	return hosttest.New(t, kubelettest.Files(files))
}

func newControlPlane(t *testing.T, ca certstest.Pair, left time.Duration) (*host.Host, *hosttest.Machine) {
	h, machine := newWorker(t, ca, "cp-1", left)
	hosttest.Write(t, h, ca.ControlPlane(t, server, left))
	hosttest.Write(t, h, map[string]string{host.APIServerManifest: ""})
	return h, machine
}

func read(t *testing.T, h *host.Host) Inventory {
	t.Helper()
	inventory, findings := Read(h, "n", time.Now())
	if len(findings) > 0 {
		t.Fatal(findings)
	}
	return inventory
}

func expectNames(t *testing.T, certificates []Certificate, want string) {
	t.Helper()
	if got := strings.Join(Names(certificates), " "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

const (
	ofClusterCA = "apiserver apiserver-kubelet-client admin.conf super-admin.conf controller-manager.conf scheduler.conf"
	ofEtcdCA    = "etcd-server etcd-peer etcd-healthcheck-client apiserver-etcd-client"
	ofKubeadm   = ofClusterCA + " front-proxy-client " + ofEtcdCA
)

func TestEveryCertificateIsListedAndRenewedWhenDue(t *testing.T) {
	ca := certstest.NewCA(t, "kubernetes", 9*year)
	h, _ := newControlPlane(t, ca, 31*day)
	inventory, now := read(t, h), time.Now()
	expectNames(t, inventory.Certificates, "ca front-proxy-ca etcd-ca "+ofKubeadm+" kubelet.conf kubelet-serving")
	expectNames(t, inventory.ToRenew(now, false), "")
	expectNames(t, inventory.ToRenew(now, true), ofKubeadm)
	expectNames(t, inventory.ToRenew(now.Add(2*day), false), ofKubeadm+" kubelet.conf kubelet-serving")
	if inventory.Lapsed(now.Add(30*day)) || !inventory.Lapsed(now.Add(32*day)) {
		t.Error("it does not lapse when they expire")
	}

	hosttest.Write(t, h, map[string]string{pkiDir + "/apiserver.crt": ca.Issue(t, day, "apiserver").CertPEM})
	expectNames(t, read(t, h).ToRenew(now, false), ofKubeadm)
}

func TestOnlyWhatARenewalMendsCountsAsLapsed(t *testing.T) {
	ca, now := certstest.NewCA(t, "kubernetes", 9*year), time.Now()
	worker, _ := newWorker(t, ca, "w-1", year)
	hosttest.Write(t, worker, map[string]string{host.AdminKubeconfig: ca.Kubeconfig(server, ca.Issue(t, -day, "admin"))})
	if read(t, worker).Lapsed(now) {
		t.Error("an admin.conf that was left on a worker counts")
	}
	controlPlane, _ := newControlPlane(t, ca, year)
	hosttest.Write(t, controlPlane, ca.Worker(t, "cp-1", server, -day))
	expectNames(t, read(t, controlPlane).ToRenew(now, false), ofKubeadm+" kubelet.conf kubelet-serving")
}

func TestAKubeletWithAShortLifetimeIsLeftToRotate(t *testing.T) {
	start := time.Now()
	c := Certificate{Name: KubeletClient, Starts: start, Expires: start.Add(10 * time.Hour), Rotates: true}
	if c.Due(start.Add(8*time.Hour)) || !c.Due(start.Add(9*time.Hour+time.Minute)) {
		t.Error("it is not due just when its rotation is overdue")
	}
}

func TestWhatCannotBeRenewedSaysWhy(t *testing.T) {
	ca := certstest.NewCA(t, "kubernetes", 9*year)
	const kubelets = " kubelet.conf kubelet-serving"
	for name, c := range map[string]struct {
		remove            string
		write             map[string]string
		cannotSign, renew string
	}{
		"an external CA": {remove: host.CAKey, cannotSign: "the CA is external", renew: "kubelet-serving"},
		"an expired CA": {
			write:      map[string]string{pkiDir + "/etcd/ca.crt": certstest.NewCA(t, "etcd-ca", -day).CertPEM},
			cannotSign: "etcd/ca.crt expired on", renew: "kubelet-serving",
		},
		"the CA of an external etcd": {remove: pkiDir + "/etcd/ca.key", renew: ofClusterCA + " front-proxy-client" + kubelets},
		"another issuer's": {
			write: map[string]string{pkiDir + "/front-proxy-client.crt": certstest.NewCA(t, "other", year).Issue(t, day, "other").CertPEM},
			renew: ofClusterCA + " " + ofEtcdCA + kubelets,
		},
		"the owner's for the kubelet": {
			write: map[string]string{certstest.KubeletServing: ca.Issue(t, day, "cp-1").CertPEM},
			renew: ofKubeadm + " kubelet.conf",
		},
	} {
		t.Run(name, func(t *testing.T) {
			h, _ := newControlPlane(t, ca, day)
			hosttest.Write(t, h, c.write)
			must(t, h.Remove(cmp.Or(c.remove, "/nothing")))
			inventory := read(t, h)
			if (inventory.CannotSign == "") != (c.cannotSign == "") || !strings.Contains(inventory.CannotSign, c.cannotSign) {
				t.Errorf("it cannot sign since %q, want %q", inventory.CannotSign, c.cannotSign)
			}
			expectNames(t, inventory.ToRenew(time.Now(), true), c.renew)
		})
	}
}

func TestADamagedFileIsNamedAndNotQuoted(t *testing.T) {
	h, _ := newControlPlane(t, certstest.NewCA(t, "kubernetes", 9*year), year)
	hosttest.Write(t, h, map[string]string{host.AdminKubeconfig: "users: [s3cret", pkiDir + "/apiserver.crt": "s3cret"})
	inventory, findings := Read(h, "cp-1", time.Now())
	if len(inventory.Certificates) != 14 || len(findings) != 2 || strings.Contains(fmt.Sprint(findings), "s3cret") {
		t.Errorf("got %d certificates, and %v", len(inventory.Certificates), findings)
	}
}

func TestFindingsWarnWithinThirtyDaysAndFailWithinSeven(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	in := func(node, name string, left time.Duration) Certificate {
		return Certificate{Node: node, Name: name, Expires: now.Add(left), Authority: name == ClusterCA, SelfSigned: name == KubeletServing}
	}
	got := lists.Map(Findings([]Certificate{
		in("cp-1", APIServer, 30*day),
		in("cp-2", APIServer, 7*day),
		in("cp-3", EtcdPeer, 20*day), in("cp-3", APIServer, 47*time.Hour),
		in("w-1", KubeletServing, -day),
		in("w-2", ClusterCA, 10*day), in("w-3", ClusterCA, 10*day), in("w-4", ClusterCA, 10*day),
	}, now), func(f bootstrap.Finding) string {
		return strings.TrimSpace(fmt.Sprint(f.Severity, " ", f.Subject, ": ", f.Message))
	})
	want := []string{
		"warning cp-2: its certificate apiserver expires on 2030-01-08 00:00 UTC, in 7 days",
		"error cp-3: its certificate apiserver expires on 2030-01-02 23:00 UTC, in 47 hours; also due: etcd-peer",
		"warning w-1: its certificate kubelet-serving expired on 2029-12-31 00:00 UTC",
		"warning w-2: its certificate ca expires on 2030-01-11 00:00 UTC, in 10 days",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
}

func TestAnExpiredKubeletKeepsItsKeyAndGetsANewYear(t *testing.T) {
	ca := certstest.NewCA(t, "kubernetes", 9*year)
	controlPlane, _ := newControlPlane(t, ca, year)
	embedded := ca.Kubeconfig(server, ca.Issue(t, -day, "system:node:w-1", "system:nodes"))
	for name, files := range map[string]map[string]string{"in its own file": nil, "embedded": {host.KubeletKubeconfig: embedded}} {
		t.Run(name, func(t *testing.T) {
			worker, _ := newWorker(t, ca, "w-1", -day)
			hosttest.Write(t, worker, files)
			old, now := read(t, worker).KubeletCertificate, time.Now()
			if strings.Contains(old, "PRIVATE") {
				t.Fatal("the key is in the inventory")
			}
			signed, err := SignKubelet(controlPlane, []byte(old), now)
			must(t, err)
			client, err := WithKubeletClient(worker, signed, now)
			must(t, err)
			serving, err := RenewKubeletServing(worker, now)
			must(t, err)
			must(t, errors.Join(client.Write(worker), serving.Write(worker)))

			renewed := read(t, worker)
			expectNames(t, renewed.ToRenew(now.Add(300*day), false), "")
			expectNames(t, renewed.ToRenew(now.Add(364*day), false), "kubelet.conf kubelet-serving")
			login, err := worker.ReadKubeconfig(host.KubeletKubeconfig)
			must(t, err)
			_, err = tls.X509KeyPair(login.TLS.CertData, login.TLS.KeyData)
			must(t, err)
			_, err = tls.LoadX509KeyPair(worker.Root+serving.Path, worker.Root+host.KubeletDir+"/pki/kubelet.key")
			must(t, err)
		})
	}
}

func TestOnlyThisClustersKubeletsAreSignedForAndOnlyTheirOwnAreTaken(t *testing.T) {
	ca, other := certstest.NewCA(t, "kubernetes", 9*year), certstest.NewCA(t, "kubernetes", 9*year)
	controlPlane, _ := newControlPlane(t, ca, year)
	for says, old := range map[string]string{
		"not signed by this cluster's CA": other.Issue(t, -day, "system:node:w-1", "system:nodes").CertPEM,
		"is no kubelet":                   ca.Issue(t, -day, "kubernetes-admin", "kubeadm:cluster-admins").CertPEM,
		"system:masters":                  ca.Issue(t, -day, "system:node:w-1", "system:nodes", "system:masters").CertPEM,
		"certificates":                    "nonsense",
	} {
		if _, err := SignKubelet(controlPlane, []byte(old), time.Now()); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
	worker, _ := newWorker(t, ca, "w-1", -day)
	for says, signed := range map[string]string{
		"does not match": ca.Issue(t, year, "system:node:w-1", "system:nodes").CertPEM,
		"has expired":    read(t, worker).KubeletCertificate,
	} {
		if _, err := WithKubeletClient(worker, []byte(signed), time.Now()); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func TestAKubeadmThatRenewsNothingIsFoundOut(t *testing.T) {
	h, machine := newControlPlane(t, certstest.NewCA(t, "kubernetes", 9*year), day)
	machine.Programs["kubeadm"] = func([]string) (string, error) { return "v1.34.3", nil }
	before := hosttest.Files(t, h, "/")
	_, err := Renew(t.Context(), h, Settings{}, read(t, h).ToRenew(time.Now(), false))
	if err == nil || !strings.Contains(err.Error(), "kubeadm has not renewed") || !maps.Equal(before, hosttest.Files(t, h, "/")) {
		t.Errorf("got %v, or a file is changed or left behind", err)
	}
}

func TestAMissingFileOfAControlPlaneIsNamed(t *testing.T) {
	h, _ := newControlPlane(t, certstest.NewCA(t, "kubernetes", 9*year), year)
	must(t, errors.Join(h.Remove(host.SuperAdminKubeconfig), h.Remove(pkiDir+"/etcd/peer.crt"), h.Remove(pkiDir+"/apiserver.crt")))
	expect := func(want ...string) {
		t.Helper()
		_, findings := Read(h, "cp-1", time.Now())
		got := lists.Map(Unread(findings), func(f bootstrap.Finding) string { return strings.Fields(f.Message)[2] })
		if !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", findings, want)
		}
	}
	expect("apiserver")
	hosttest.Write(t, h, map[string]string{host.EtcdManifest: ""})
	expect("apiserver", "etcd-peer")
}
