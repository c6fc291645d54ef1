//go:build realbin

package packages

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

// aptSite is a private root for the real apt and dpkg, and signed repositories of dummy packages.
type aptSite struct {
	*site
	dir, root string
}

func newAptSite(t *testing.T) *aptSite {
	t.Parallel()
	s := &aptSite{site: newSite(t, files{"/usr/bin/apt-get": "", "/var/lib/dpkg/status": ""}), dir: t.TempDir()}
	s.root = s.Host.Root
	s.write("apt.conf", strings.NewReplacer("ROOT", s.root, "DIR", s.dir).Replace(`Dir "ROOT"; Dir::Etc::SourceParts "DIR/sources";
		Dir::State::status "ROOT/var/lib/dpkg/status"; APT::Sandbox::User "root";
		DPkg::Options {"--root=ROOT"; "--log=DIR/dpkg.log"; "--force-not-root"; "--force-bad-path"; "--force-unsafe-io";};
		`))
	s.sh("cd " + s.root + " && mkdir -p etc/apt/apt.conf.d etc/apt/preferences.d etc/apt/sources.list.d var/cache/apt var/lib/apt var/log/apt")
	for _, program := range []string{"apt-get", "apt-mark", "apt-config", "dpkg-query"} {
		s.machine.Programs[program] = func(args []string) (string, error) { return s.try(program, args...) }
	}
	s.machine.Programs["dpkg"] = func(args []string) (string, error) {
		options := []string{"--root=" + s.root, "--log=" + s.dir + "/dpkg.log", "--force-not-root", "--force-bad-path"}
		return s.try("dpkg", append(options, args...)...)
	}
	for _, program := range []string{"kubeadm", "kubelet"} {
		s.machine.Programs[program] = func([]string) (string, error) {
			content, err := s.Host.ReadFile("/usr/bin/" + program)
			return "v" + string(content), err
		}
	}
	s.publish("1.33", "1.33.4", "1.33.40")
	s.publish("1.34", "1.34.3", "1.34.4")
	return s
}

func (s *aptSite) write(name, content string) {
	path := filepath.Join(s.dir, name)
	s.must(os.MkdirAll(filepath.Dir(path), 0o755))
	s.must(os.WriteFile(path, []byte(content), 0o644))
}

// try gives apt a copy of the sources, since it does not look for their keys below its root.
func (s *aptSite) try(program string, args ...string) (string, error) {
	s.must(os.RemoveAll(s.dir + "/sources"))
	s.must(os.Mkdir(s.dir+"/sources", 0o755))
	rooted := strings.NewReplacer("signed-by=", "signed-by="+s.root, "Signed-By: ", "Signed-By: "+s.root)
	for name, content := range hosttest.Files(s.T, s.Host, "/etc/apt/sources.list.d") {
		s.write("sources/"+filepath.Base(name), rooted.Replace(content))
	}
	command := exec.Command(program, args...)
	command.Dir = s.dir
	command.Env = []string{
		"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "HOME=" + s.dir, "APT_CONFIG=" + s.dir + "/apt.conf", "DPKG_ROOT=" + s.root,
	}
	output, err := command.CombinedOutput()
	return string(output), err
}

func (s *aptSite) sh(script string) string {
	s.Helper()
	output, err := s.try("sh", "-c", script)
	if err != nil {
		s.Fatalf("%s: %v\n%s", script, err, output)
	}
	return output
}

// publish makes one minor release's folder. Each package has a program, and a configuration file that differs by version.
func (s *aptSite) publish(minor string, versions ...string) {
	var index strings.Builder
	pack := func(name, version, more string) {
		control := "Package: " + name + "\nVersion: " + version + "-1.1\nArchitecture: all\nMaintainer: test\nDescription: dummy\n" + more
		s.write(name+"/DEBIAN/control", control)
		s.write(name+"/DEBIAN/conffiles", "/etc/default/"+name+"\n")
		s.write(name+"/etc/default/"+name, "# "+version+"\n")
		s.write(name+"/usr/bin/"+name, version)
		content, file := s.sh("dpkg-deb --root-owner-group -Znone --build "+name+" deb >/dev/null && cat deb"), name+version+".deb"
		s.serve(minor+"/deb/"+file, content)
		fmt.Fprintf(&index, "%sFilename: %s\nSize: %d\nSHA256: %x\n\n", control, file, len(content), sha256.Sum256([]byte(content)))
	}
	pack("kubernetes-cni", "1.1.1", "")
	for _, version := range versions {
		pack("kubelet", version, "Depends: kubernetes-cni\n")
		pack("kubectl", version, "")
	}
	s.serve(minor+"/deb/Packages", index.String())
	s.serve(minor+"/deb/Release.key", armored(s.T, s.key))
	s.sign(minor, s.key, index.String())
}

func (s *aptSite) sign(minor string, key *openpgp.Entity, index string) {
	var signed strings.Builder
	release, err := clearsign.Encode(&signed, key.PrivateKey, nil)
	s.must(err)
	fmt.Fprintf(release, "Date: %s\nSHA256:\n %x %d Packages\n",
		time.Now().UTC().Format(time.RFC1123), sha256.Sum256([]byte(index)), len(index))
	s.must(release.Close())
	s.serve(minor+"/deb/InRelease", signed.String()+"\n")
}

func (s *aptSite) install(release string) error {
	return s.Install(s.Context(), Kubelet, version.MustParseSemantic(release))
}

func (s *aptSite) expectHeldAt(release string, names ...string) {
	s.Helper()
	s.sh("apt-get update && apt-get upgrade --yes")
	want := ""
	for _, name := range names {
		want += name + "\n"
	}
	want += strings.Repeat(release, len(names))
	if got := s.sh("apt-mark showhold 2>/dev/null && cd " + s.root + "/usr/bin && cat " + strings.Join(names, " ")); got != want {
		s.Errorf("the held packages and their versions after a routine update are %q, want %q", got, want)
	}
}

func TestAptUpgradesRestoresAndHolds(t *testing.T) {
	s := newAptSite(t)
	s.must(s.InstallAll(t.Context(), []Package{Kubelet, Kubectl}, version.MustParseSemantic("1.33.4")))
	const config = "/etc/default/kubelet"
	if !Pristine(t.Context(), s.Host, config, []byte("# 1.33.4\n")) || Pristine(t.Context(), s.Host, config, []byte("edited")) {
		t.Error("the package's own file is not told from an edited one")
	}
	// dpkg asks about an edited file unless it is told what to do.
	hosttest.Write(t, s.Host, files{config: "edited"})
	s.must(s.install("1.34.3"))
	s.expectHeldAt("1.34.3", "kubectl", "kubelet")

	s.Repository, s.KeepRepository = "", true
	s.must(s.install("1.33.4"))
	s.expectHeldAt("1.33.4", "kubectl", "kubelet")
	s.expectFile(config, "edited")

	s.expectError(s.install("1.34.9"), "Version '1.34.9-*' for 'kubelet' was not found")
	s.expectError(s.install("1.35.0"), "Release.key answers 404")
	s.expectHeldAt("1.33.4", "kubectl", "kubelet")
}

func TestAptRefusesAnIndexThatAnotherKeyHasSigned(t *testing.T) {
	s := newAptSite(t)
	s.serve("1.34/deb/Release.key", armored(t, newKey(t, time.Now(), 0)))
	s.expectError(s.install("1.34.3"), "NO_PUBKEY")
	if s.Host.Exists("/usr/bin/kubelet") {
		t.Error("the kubelet is installed")
	}
}

func TestAptGetsOnWithTheOwnersSources(t *testing.T) {
	const ownersKey, ownersFile = "/etc/apt/keyrings/own.asc", "/etc/apt/sources.list.d/own.sources"
	s := newAptSite(t)
	folder := s.Repository + "/core:/stable:/v"
	s.Repository = ""
	list := "deb [arch=all signed-by=" + ownersKey + "] " + folder + "1.33/deb/ /\n"
	hosttest.Write(t, s.Host, files{ownersKey: armored(t, s.key), usualList: list})
	s.must(s.install("1.33.4"))
	s.must(s.install("1.34.3"))
	s.expectFile(usualList, list)

	// The owner follows, and apt must not find two keys for one folder.
	hosttest.Write(t, s.Host, files{ownersFile: "Types: deb\nURIs: " + folder + "1.34/deb/\nSuites: /\nSigned-By: " + ownersKey + "\n"})
	s.expectHeldAt("1.34.3", "kubelet")
	s.must(s.install("1.34.4"))
	if s.Host.Exists(spareList) || s.Host.Exists(aptKey) {
		t.Errorf("something of ours is left in %v", hosttest.Files(t, s.Host, "/etc/apt"))
	}
}

func TestABrokenSourceOfTheOwnersStopsNothing(t *testing.T) {
	s := newAptSite(t)
	hosttest.Write(t, s.Host, files{"/etc/apt/sources.list.d/gone.list": "deb " + s.Repository + "/gone/ /\n"})
	s.must(s.install("1.34.3"))
}

func TestARerunFinishesAnInstallThatWasKilled(t *testing.T) {
	for name, kill := range map[string]string{
		"before the hold":    "",
		"before configuring": "sed -i 's/ok installed/ok unpacked/' var/lib/dpkg/status; touch var/lib/dpkg/updates/0000",
		"while unpacking":    "sed -i 's/ok installed/reinstreq half-installed/' var/lib/dpkg/status; rm usr/bin/kube*",
	} {
		t.Run(name, func(t *testing.T) {
			s := newAptSite(t)
			s.must(s.install("1.34.3"))
			s.must(unfinished.Write(s.Host, []Package{Kubelet}))
			s.sh("apt-mark unhold kubelet; cd " + s.root + "; " + kill)
			s.must(s.install("1.34.3"))
			s.expectHeldAt("1.34.3", "kubelet")
			s.expectFile("/usr/bin/kubernetes-cni", "1.1.1")
			if s.Host.Exists(unfinished.Path()) {
				t.Error("the install is still on record")
			}
		})
	}
}

func TestAptWaitsForDpkgsLock(t *testing.T) {
	s := newAptSite(t)
	lock, err := os.Create(s.root + "/var/lib/dpkg/lock-frontend")
	s.must(err)
	defer lock.Close()
	s.must(unix.FcntlFlock(lock.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}))

	ctx, giveUp := context.WithCancel(t.Context())
	s.Output = onText{"Could not get lock", giveUp}
	s.expectText(diag.Fix(s.Install(ctx, Kubelet, version.MustParseSemantic("1.34.3"))), "such as unattended-upgrades")

	s.Output = onText{"Could not get lock", func() { lock.Close() }}
	s.must(s.install("1.34.3"))
}

type onText struct {
	text string
	do   func()
}

func (o onText) Write(data []byte) (int, error) {
	if strings.Contains(string(data), o.text) {
		o.do()
	}
	return len(data), nil
}

func TestTheExampleOfAnAptCommandUpgradesRestoresAndHolds(t *testing.T) {
	script, err := os.ReadFile("../../../examples/install-command/apt.sh")
	s := newAptSite(t)
	s.must(err)
	// It writes the source where apt reads it at once, and where the next program's copy comes from.
	command := strings.NewReplacer(wellknown.PackageRepository, s.Repository, "signed-by=$key", "signed-by=/etc/apt/keyrings/kubernetes.asc",
		"/etc/", s.root+"/etc/", "apt-get update", "sed s,by=,by="+s.root+", "+s.root+usualList+" >sources/kubernetes.list; apt-get update",
	).Replace(string(script))
	install := func(minor, release string) error {
		_, err := s.try("env", "PACKAGE=kubelet", "MINOR="+minor, "VERSION="+release, "sh", "-c", command)
		return err
	}
	for _, step := range [][2]string{{"1.33", "1.33.4"}, {"1.34", "1.34.3"}, {"1.33", "1.33.4"}} {
		s.must(install(step[0], step[1]))
		s.expectHeldAt(step[1], "kubelet")
		hosttest.Write(t, s.Host, files{"/etc/default/kubelet": "edited"})
	}
	for _, missing := range [][2]string{{"1.34", "1.34.9"}, {"1.99", "1.99.0"}} {
		if install(missing[0], missing[1]) == nil {
			t.Errorf("installing %s succeeds", missing[1])
		}
		s.expectHeldAt("1.33.4", "kubelet")
	}
}
