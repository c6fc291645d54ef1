//go:build realbin

package wellknown

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// aptSite is a private root for the real apt and dpkg, and signed repositories of dummy packages, laid out as on pkgs.k8s.io.
type aptSite struct {
	t              *testing.T
	dir, root, url string
}

func newAptSite(t *testing.T) *aptSite {
	s := &aptSite{t: t, dir: t.TempDir()}
	s.root = filepath.Join(s.dir, "root")
	server := httptest.NewServer(http.FileServer(http.Dir(filepath.Join(s.dir, "served"))))
	t.Cleanup(server.Close)
	s.url = server.URL
	s.write("apt.conf", strings.ReplaceAll(`Dir "ROOT"; Dir::State::status "ROOT/var/lib/dpkg/status"; APT::Sandbox::User "root";
		DPkg::Options {"--root=ROOT"; "--log=ROOT/dpkg.log"; "--force-not-root"; "--force-bad-path";};
		`, "ROOT", s.root))
	s.write("root/var/lib/dpkg/status", "")
	s.sh(`cd root && mkdir -p etc/apt/apt.conf.d etc/apt/preferences.d etc/apt/sources.list.d var/cache/apt var/lib/apt var/log/apt`)
	t.Cleanup(func() { s.sh("gpgconf --kill gpg-agent") })
	s.sh(`mkdir -m 700 gnupg && gpg --batch --passphrase "" --quick-generate-key test@example.com ed25519 sign`)
	return s
}

func (s *aptSite) write(name, content string) {
	path := filepath.Join(s.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		s.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		s.t.Fatal(err)
	}
}

func (s *aptSite) try(script string, env ...string) (string, error) {
	command := exec.Command("sh", "-c", script)
	command.Dir = s.dir
	command.Env = append(env, "PATH="+os.Getenv("PATH"), "LC_ALL=C", "HOME="+s.dir,
		"APT_CONFIG="+s.dir+"/apt.conf", "DPKG_ROOT="+s.root, "GNUPGHOME="+s.dir+"/gnupg")
	output, err := command.CombinedOutput()
	return string(output), err
}

func (s *aptSite) sh(script string) string {
	s.t.Helper()
	output, err := s.try(script)
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return output
}

// publish makes one minor release's repository. Each package has a program, and a configuration file that differs by version.
func (s *aptSite) publish(minor string, versions ...string) {
	repo := "served/core:/stable:/v" + minor + "/deb"
	var index strings.Builder
	for _, version := range versions {
		control := "Package: kubelet\nVersion: " + version + "-1.1\nArchitecture: all\nMaintainer: test\nDescription: dummy\n"
		s.write("package/DEBIAN/control", control)
		s.write("package/DEBIAN/conffiles", "/etc/default/kubelet\n")
		s.write("package/etc/default/kubelet", "# "+version)
		s.write("package/usr/bin/kubelet", version)
		file := repo + "/" + version + ".deb"
		s.sh("mkdir -p " + repo + " && dpkg-deb --root-owner-group -Znone --build package " + file)
		content := s.sh("cat " + file)
		fmt.Fprintf(&index, "%sFilename: %s.deb\nSize: %d\nSHA256: %x\n\n", control, version, len(content), sha256.Sum256([]byte(content)))
	}
	s.write(repo+"/Packages", index.String())
	s.write(repo+"/Release", fmt.Sprintf("Date: %s\nSHA256:\n %x %d Packages\n",
		time.Now().UTC().Format(time.RFC1123), sha256.Sum256([]byte(index.String())), index.Len()))
	s.sh("cd " + repo + " && gpg --armor --export >Release.key && gpg --batch --clearsign -o InRelease Release")
}

// install runs the recommended command, with only the server and the root replaced.
func (s *aptSite) install(minor, version string) (string, error) {
	command := strings.NewReplacer("https://pkgs.k8s.io", s.url, "/etc/", s.root+"/etc/").Replace(AptInstall)
	return s.try(command, "PACKAGE=kubelet", "MINOR="+minor, "VERSION="+version)
}

func (s *aptSite) expectHeldAt(version string) {
	s.t.Helper()
	s.sh("apt-get upgrade --yes")
	if got := s.sh("apt-mark showhold && cat root/usr/bin/kubelet"); got != "kubelet\n"+version {
		s.t.Errorf("the held package and its version after a routine update are %q, want kubelet and %s", got, version)
	}
}

func TestTheAptCommandUpgradesRestoresAndHolds(t *testing.T) {
	s := newAptSite(t)
	s.publish("1.33", "1.33.4", "1.33.40")
	s.publish("1.34", "1.34.3", "1.34.4")
	for _, step := range [][2]string{{"1.33", "1.33.4"}, {"1.34", "1.34.3"}, {"1.33", "1.33.4"}} {
		if output, err := s.install(step[0], step[1]); err != nil {
			t.Fatalf("install %s: %v\n%s", step[1], err, output)
		}
		s.expectHeldAt(step[1])
		// dpkg asks about an edited file unless it is told what to do.
		s.sh("echo edited >>root/etc/default/kubelet")
	}
	if got := s.sh("grep -c edited root/etc/default/kubelet"); got != "3\n" {
		t.Errorf("the configuration file has kept %q of three edits", got)
	}
	for _, missing := range [][2]string{{"1.34", "1.34.9"}, {"1.99", "1.99.0"}} {
		if output, err := s.install(missing[0], missing[1]); err == nil {
			t.Errorf("installing %s succeeds:\n%s", missing[1], output)
		}
		s.expectHeldAt("1.33.4")
	}
}
