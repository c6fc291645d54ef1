package packages

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/ini.v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/owned"
)

const (
	repoID   = "kubeadm-vsphere"
	repoFile = "/etc/yum.repos.d/" + repoID + ".repo"
	dnfKey   = "/etc/pki/rpm-gpg/RPM-GPG-KEY-" + repoID
)

type dnf struct{ Installer }

func (dnf) name() string { return "dnf" }

func (d dnf) query(ctx context.Context) (map[Package]status, error) {
	list, err := d.Host.Output(ctx, "rpm", "--query", "--all", "--nodigest", "--nosignature", "--queryformat", `%{NAME} %{EVR}\n`)
	present := map[Package]status{}
	for line := range strings.Lines(list) {
		if f := strings.Fields(line); len(f) == 2 {
			// An upgrade that was cut short leaves both versions.
			_, twice := present[Package(f[0])]
			present[Package(f[0])] = status{version: strings.TrimPrefix(f[1], "0:"), complete: !twice}
		}
	}
	return present, err
}

func (d dnf) pristine(ctx context.Context, path string, content []byte) bool {
	list, _ := d.Host.Output(ctx, "rpm", "--query", "--file", path, "--queryformat", `[%{FILENAMES} %{FILEDIGESTS}\n]`) // or no package's
	return slices.Contains(strings.Split(list, "\n"), fmt.Sprintf("%s %x", path, sha256.Sum256(content)))
}

// repair has nothing to do: rpm keeps no half-configured state, and dnf waits for its lock by itself.
func (dnf) repair(context.Context) error { return nil }

// hold has nothing to do: the repository's entry excludes the packages from every dnf command but install's.
func (dnf) hold(context.Context, []Package) error { return nil }

func readINI(content []byte) (*ini.File, error) {
	options := ini.LoadOptions{AllowPythonMultilineValues: true, IgnoreInlineComment: true, SkipUnrecognizableLines: true}
	return ini.LoadSources(options, content)
}

func (d dnf) sources() (sources []source, _ error) {
	for _, name := range d.Host.Glob("/etc/yum.repos.d/*.repo") {
		file, err := owned.Read(d.Host, name)
		if err != nil {
			return nil, err
		}
		sections, err := readINI(file.Content)
		if err != nil {
			continue // dnf passes over it too
		}
		for _, section := range sections.Sections() {
			url := strings.TrimRight(section.Key("baseurl").String(), "/")
			if !strings.Contains(url, wellknown.MinorFolder) || !section.Key("enabled").MustBool(true) {
				continue
			}
			excluded := section.Key("exclude").String() + section.Key("excludepkgs").String()
			guarded := section.Key("gpgcheck").MustBool(false) && strings.Contains(excluded, "kube")
			sources = append(sources, source{file: name, url: url, ours: file.Ours, id: section.Name(), guarded: guarded})
		}
	}
	return sources, nil
}

func (d dnf) use(ctx context.Context, repository, minor string) error {
	url := repository + wellknown.MinorFolder + minor + "/rpm"
	sources, err := d.sources()
	if err != nil {
		return err
	}
	for _, s := range sources {
		if s.ours || s.url != url {
			continue
		}
		if s.guarded {
			return nil
		}
		// A second entry would not help, since dnf would go on using this one too.
		return diag.WithFix(fmt.Errorf("[%s] in %s does not both check signatures and keep the packages from routine updates", s.id, s.file),
			"put gpgcheck=1 and "+excludeLine+" into that section, or remove it")
	}
	if _, err := firstFree(d.Host, repoFile); err != nil {
		return err
	}
	key, err := fetchKey(ctx, repository, minor, "/rpm/repodata/repomd.xml.key", d.Proxy.orManagers(d.configuredProxy()))
	if err != nil {
		return err
	}
	if err := writeKey(d.Host, dnfKey, key); err != nil {
		return err
	}
	entry := fmt.Sprintf("[%s]\nname=Kubernetes %s\nbaseurl=%s/\ngpgcheck=1\ngpgkey=file://%s\n%s\n", repoID, minor, url, dnfKey, excludeLine)
	return owned.Write(d.Host, repoFile, []byte(owned.Header+entry))
}

const excludeLine = "exclude=kubelet kubeadm kubectl cri-tools kubernetes-cni"

func (d dnf) configuredProxy() string {
	content, _ := d.Host.ReadFile("/etc/dnf/dnf.conf") // no file, no proxy
	sections, err := readINI(content)
	if err != nil {
		return ""
	}
	return sections.Section("main").Key("proxy").String()
}

func (d dnf) install(ctx context.Context, names []Package, release *version.Version) error {
	args := []string{"install", "--assumeyes", "--refresh"}
	if slices.ContainsFunc(names, Package.fromKubernetes) {
		sources, err := d.sources()
		if err != nil {
			return err
		}
		ofMinor := lists.Filter(sources, func(s source) bool { return strings.HasSuffix(s.url, wellknown.MinorFolder+minorOf(release)+"/rpm") })
		ids := lists.Map(ofMinor, func(s source) string { return s.id })
		args = append(args, "--setopt=disable_excludes="+strings.Join(append(ids, "main"), ","))
	}
	for _, name := range names {
		if name.Versioned() {
			name += Package("-" + release.String())
		} else if name == Conntrack {
			name = "conntrack-tools"
		}
		args = append(args, string(name))
	}
	said, err := d.run(ctx, d.Proxy.variables(), "dnf", args...)
	if strings.Contains(said, "No match for argument: containerd") {
		return diag.WithFix(err, "this distribution has no containerd: add a repository that has, such as Docker's, or install CRI-O")
	}
	return err
}
