package guestinfo_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// guest runs the user data's two scripts in a folder that stands for its root. Its stand-in programs note their calls.
type guest struct {
	*testing.T
	root             string
	bootCmd, perBoot string
}

func newGuest(t *testing.T) *guest {
	v := newVM()
	v.login.Port = 2222
	var config struct {
		BootCmd []string                   `json:"bootcmd"`
		Files   []struct{ Content string } `json:"write_files"`
	}
	if err := yaml.Unmarshal([]byte(v.decoded(t, "guestinfo.userdata")), &config); err != nil {
		t.Fatal(err)
	}
	g := &guest{T: t, root: t.TempDir(), bootCmd: config.BootCmd[0], perBoot: config.Files[0].Content}
	g.write("etc/ssh/ssh_host_ed25519_key.pub", ed25519Key+" root@cp-1\n")
	g.write("var/lib/cloud/instance/sem/config_ssh", "")
	g.write("var/lib/cloud/instance/sem/config_runcmd", "")
	g.program("ssh-keyscan", "echo localhost "+ed25519Key)
	for _, name := range []string{"sync", "sleep", "vmware-rpctool", "vmtoolsd"} {
		g.program(name, "")
	}
	return g
}

func (g *guest) write(name, content string) {
	path := filepath.Join(g.root, name)
	_ = os.MkdirAll(filepath.Dir(path), 0o700) // the write fails too
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		g.Fatal(err)
	}
}

func (g *guest) has(name string) bool {
	_, err := os.Stat(filepath.Join(g.root, name))
	return err == nil
}

func (g *guest) program(name, code string) {
	g.write("bin/"+name, "#!/bin/sh\n(IFS='|'; echo \""+name+"|$*\") >>calls\n"+code+"\n")
}

func (g *guest) run(script string) (calls string, _ error) {
	g.write("calls", "")
	cmd := exec.Command("sh", "-c", strings.NewReplacer("/var/", "var/", "/etc/", "etc/", "/run/", "run/").Replace(script))
	cmd.Dir, cmd.Env = g.root, []string{"PATH=" + g.root + "/bin:/usr/bin:/bin"}
	err := cmd.Run()
	noted, _ := os.ReadFile(g.root + "/calls")
	return string(noted), err
}

const (
	scan    = "ssh-keyscan|-T|2|-t|ed25519|-p|2222|localhost\n"
	pause   = "sleep|1\n"
	flush   = "sync|\nsync|\n"
	request = "info-set guestinfo.kubeadm-vsphere.host-key " + ed25519Key + "\n"
	publish = "vmware-rpctool|" + request
)

func TestTheKeyIsPublishedOnceALoginCanWork(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(*guest)
		want    string
	}{
		"all is ready": {func(*guest) {}, scan + publish},
		"sshd is late": {func(g *guest) {
			g.program("ssh-keyscan", "[ -e up ] && echo localhost "+ed25519Key+"; touch up")
		}, scan + pause + scan + publish},
		"sshd is silent": {func(g *guest) { g.program("ssh-keyscan", "") }, strings.Repeat(scan+pause, 60) + publish},
		"logins are barred": {func(g *guest) {
			g.write("run/nologin", "")
			g.program("sleep", "rm run/nologin")
		}, pause + scan + publish},
		"vmware-rpctool is refused": {func(g *guest) { g.program("vmware-rpctool", "exit 1") }, scan + publish + "vmtoolsd|--cmd|" + request},
	} {
		g := newGuest(t)
		c.prepare(g)
		if calls, err := g.run(g.perBoot); err != nil || calls != flush+c.want {
			t.Errorf("%s: %v, after the calls\n%s", name, err, calls)
		}
	}
}

func TestTheFirstBootIsRepeatedUntilAKeyIsPublishedAndNeverAfter(t *testing.T) {
	const note = "var/lib/cloud/instance/sem/config_ssh"
	g := newGuest(t)
	g.write("etc/ssh/ssh_host_ed25519_key.pub", "") // as a power cut may leave it
	if calls, err := g.run(g.perBoot); err == nil || calls != "" {
		t.Errorf("without a key: %v, after the calls\n%s", err, calls)
	}
	if _, err := g.run(g.bootCmd); err != nil || g.has(note) || !g.has("var/lib/cloud/instance/sem/config_runcmd") {
		t.Errorf("the next boot must repeat the step ssh, and no step of the template's: %v", err)
	}

	g.write(note, "")
	g.write("etc/ssh/ssh_host_ed25519_key.pub", ed25519Key)
	for _, want := range []string{flush + scan + publish, scan + publish} {
		if calls, err := g.run(g.perBoot); err != nil || calls != want {
			t.Errorf("%v, after the calls\n%s", err, calls)
		}
		if _, err := g.run(g.bootCmd); err != nil || !g.has(note) {
			t.Errorf("a later boot would make another key: %v", err)
		}
	}
}
