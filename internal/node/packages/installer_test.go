package packages

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/owned"
)

var target = version.MustParseSemantic("1.34.3")

// dnfSite has stand-ins for dnf and rpm, and a kubelet that is at 1.33.4 until dnf has run.
func dnfSite(t *testing.T) *site {
	s := newSite(t, files{"/usr/bin/dnf": "", "/usr/bin/kubelet": ""})
	s.serve("1.34/rpm/repodata/repomd.xml.key", armored(t, s.key))
	release := "1.33.4"
	s.machine.Programs["kubelet"] = func([]string) (string, error) { return "v" + release, nil }
	s.machine.Programs["rpm"] = func([]string) (string, error) { return "kubelet " + release + "-1\nkubectl " + release + "-1\n", nil }
	s.machine.Programs["dnf"] = func([]string) (string, error) {
		release = "1.34.3"
		return "", nil
	}
	return s
}

func TestDnfGetsARepositoryThatChecksAndHolds(t *testing.T) {
	s := dnfSite(t)
	for range 2 {
		s.must(s.Install(t.Context(), Kubelet, target))
	}
	const want = "dnf install --assumeyes --refresh --setopt=disable_excludes=kubeadm-vsphere,main kubelet-1.34.3 kubectl-1.34.3"
	if got := strings.Join(s.machine.Ran(), "\n"); got != want {
		t.Errorf("it ran %s", got)
	}
	s.expectFile("/etc/yum.repos.d/kubeadm-vsphere.repo", owned.Header+"[kubeadm-vsphere]\nname=Kubernetes 1.34\n"+
		"baseurl="+s.Repository+"/core:/stable:/v1.34/rpm/\ngpgcheck=1\ngpgkey=file:///etc/pki/rpm-gpg/RPM-GPG-KEY-kubeadm-vsphere\n"+
		"exclude=kubelet kubeadm kubectl cri-tools kubernetes-cni\n")
}

func TestDnfUsesTheOwnersEntryOnlyIfItChecksAndHolds(t *testing.T) {
	s := dnfSite(t)
	const name = "/etc/yum.repos.d/k8s.repo"
	entry := "[k8s]\nbaseurl=" + s.Repository + "/core:/stable:/v1.34/rpm/\ngpgcheck=1\n"
	hosttest.Write(t, s.Host, files{name: entry})
	s.expectError(s.Install(t.Context(), Kubelet, target), "[k8s] in "+name)

	hosttest.Write(t, s.Host, files{name: entry + "exclude=kube*\n"})
	s.must(s.Install(t.Context(), Kubelet, target))
	s.expectText(s.machine.Ran()[0], "disable_excludes=k8s,main")
	if s.Host.Exists(repoFile) {
		t.Error("there is a second entry")
	}
}

func TestAProgramThatWouldHideThePackagesIsRefused(t *testing.T) {
	s := dnfSite(t)
	s.must(s.Require(t.Context(), Kubelet, target))

	hosttest.Write(t, s.Host, files{"/usr/bin/kubeadm": "", "/opt/bin/kubelet": ""})
	t.Setenv("PATH", "/opt/bin:/usr/bin")
	for name, path := range map[Package]string{Kubeadm: "/usr/bin/kubeadm", Kubelet: "/opt/bin/kubelet"} {
		err := s.Install(t.Context(), name, target)
		s.expectError(err, path+" is not from the package")
		if !diag.IsInput(err) || len(s.machine.Ran()) > 0 {
			t.Errorf("got %v after %v", err, s.machine.Ran())
		}
	}
}

func TestACloudVendorsKubectlDoesNotFollow(t *testing.T) {
	s := dnfSite(t)
	s.machine.Programs["rpm"] = func([]string) (string, error) { return "kubelet 1.33.4-1\nkubectl 1:500.0.0-1\n", nil }
	s.must(s.Install(t.Context(), Kubelet, target))
	if ran := s.machine.Ran()[0]; strings.Contains(ran, "kubectl") {
		t.Errorf("it ran %s", ran)
	}
}

func TestWhichRepositoryIsUsed(t *testing.T) {
	s := newSite(t, files{"/usr/bin/apt-get": "", "/var/lib/dpkg/status": ""})
	expect := func(want string) {
		t.Helper()
		if got, err := s.Source([]Package{Kubeadm}, target); err != nil || got != want+"/core:/stable:/v1.34" {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
	const folder = "/core:/stable:/v1.33/deb/"
	s.Repository = ""
	s.must(owned.Write(s.Host, usualList, []byte("deb https://last.example"+folder+" /\n")))
	hosttest.Write(t, s.Host, files{
		"/etc/apt/sources.list":               "# deb https://comment.example" + folder + " /\ndeb https://a:b@login.example" + folder + " /\n",
		"/etc/apt/sources.list.d/off.sources": "URIs: https://off.example" + folder + "\nEnabled: no\n",
	})
	expect("https://pkgs.k8s.io")
	hosttest.Write(t, s.Host, files{"/etc/apt/sources.list.d/own.sources": "Enabled: no\n\nURIs:\n https://own.example/k8s" + folder + "\n"})
	expect("https://own.example/k8s")
	s.KeepRepository = true
	expect("https://last.example")
	s.Repository = "https://named.example"
	expect("https://named.example")
}
