package kubelet

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// Config is what the kubelet would run with if it started now.
type Config struct {
	CommandLine *CommandLine
	// File is the configuration file, and DropIns are the drop-ins in the order in which they apply.
	File    Layer
	DropIns []Layer
	// DropInDir is the folder from which drop-ins are read, or empty if there is none.
	DropInDir string
	Settings  Settings

	faults bootstrap.Findings
}

// Layer is what one file says.
type Layer struct {
	Path   string
	Fields Fields
	// Content is the text that Fields were read from.
	Content []byte
}

// Load reads the kubelet's flags, drop-ins and file, as a recent release does. [Service.Load] asks for the release.
func Load(node *host.Host) (*Config, error) {
	line, err := LoadCommandLine(node)
	if err != nil {
		return nil, err
	}
	return line.Config()
}

// Load is the package's Load for the release that is installed. A copy does not tell its release.
func (s Service) Load(ctx context.Context) (*Config, error) {
	line, err := LoadCommandLine(s.Host)
	if err != nil {
		return nil, err
	}
	if !s.Host.Live() {
		return line.Config()
	}
	version, err := s.Host.Version(ctx, line.Program, "--version")
	if err != nil {
		return nil, err
	}
	return line.ForRelease(int(version.Minor())).Config()
}

// ForRelease returns the command line as that of a kubelet of a minor release.
func (c *CommandLine) ForRelease(minor int) *CommandLine {
	line := *c
	line.files.minor = minor
	return &line
}

// Minor is the kubelet's minor release, or 0 if it is not known. A recent one is then assumed.
func (c *Config) Minor() int { return c.CommandLine.files.minor }

// Config reads the files that the command line names, as they would be with the given edits.
func (c *CommandLine) Config(edits ...File) (*Config, error) {
	line, err := loadCommandLine(c.files.with(edits...))
	if err != nil {
		return nil, err
	}
	config := &Config{CommandLine: line, Settings: Settings{}}
	if err := errors.Join(config.readFile(), config.readDropIns()); err != nil {
		return nil, err
	}

	if config.File.Path == "" {
		config.Settings.fill(defaultsWithoutFile)
		config.Settings.addDefaults()
	} else {
		config.Settings.addFile(config.File.Fields, Origin{Source: config.File.Path, strength: 1})
	}
	if config.UsesLegacyMerge() {
		config.addLegacyDropIns()
	} else {
		for i, dropIn := range config.DropIns {
			config.Settings.addDropIn(dropIn.Fields, Origin{Source: dropIn.Path, strength: 2 + i})
		}
		config.Settings.addDefaults()
	}
	if config.Minor() >= CgroupV1Fails {
		config.Settings.fill(Fields{"failCgroupV1": "true"})
	}
	seen := map[string]bool{}
	for _, flag := range line.Flags {
		if err := config.Settings.addFlag(flag, seen[flag.Name]); err != nil {
			config.cannotStart("--"+flag.Name, fmt.Sprintf("has a wrong value in %s (%v)", flag.Source, err), "correct the flag, or remove it")
		}
		seen[flag.Name] = true
	}
	return config, nil
}

// Get returns a field's value.
func (c *Config) Get(name string) Value { return c.Settings[name].Value }

// RootDir is the folder of the kubelet's own state.
func (c *Config) RootDir() string { return c.CommandLine.Value("root-dir", host.KubeletDir) }

func (c *Config) cannotStart(subject, what, fix string) {
	c.faults = append(c.faults, checks.KubeletCannotStart.Finding(subject, what+", so the kubelet does not start", fix))
}

// pathFields are taken from the configuration file's folder, if they are relative.
var pathFields = []string{
	"authentication.x509.clientCAFile", "podLogsDir", "resolvConf", "staticPodPath", "tlsCertFile", "tlsPrivateKeyFile", "volumePluginDir",
}

func (c *Config) readFile() (err error) {
	name := c.CommandLine.Value("config", "")
	if name == "" {
		return nil
	}
	c.File, err = c.readLayer(path.Join("/", name))
	for _, field := range pathFields {
		if relative := c.File.Fields[field].Text(); relative != "" && !path.IsAbs(relative) {
			c.File.Fields[field] = valueOf(path.Join(path.Dir(c.File.Path), relative))
		}
	}
	return err
}

func (c *Config) readDropIns() error {
	flag, _ := c.CommandLine.Get("config-dir")
	if flag.Value == "" {
		return nil
	}
	files, folder := c.CommandLine.files, path.Join("/", flag.Value)
	if _, err := files.node.Readlink(folder); err == nil && !strings.HasSuffix(flag.Value, "/") {
		c.faults = append(c.faults, checks.KubeletConfigDirUnused.Finding("--config-dir",
			fmt.Sprintf("names %s, which is a symbolic link: the kubelet does not follow it, and reads no drop-in", folder),
			fmt.Sprintf("give --config-dir the folder itself in %s, and restart the kubelet", flag.Source)))
		return nil
	}
	c.DropInDir = folder
	if _, err := files.ReadDir(folder); errors.Is(err, fs.ErrNotExist) {
		c.faults = append(c.faults, checks.KubeletConfigDirUnused.Finding("--config-dir",
			fmt.Sprintf("names %s, which does not exist, so the kubelet does not start", folder),
			fmt.Sprintf("make the folder, or correct --config-dir in %s", flag.Source)))
		return nil
	}
	return c.walk(folder, func(name string) error {
		if path.Ext(name) == ".conf" {
			layer, err := c.readLayer(name)
			c.DropIns = append(c.DropIns, layer)
			return err
		}
		if slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name)) {
			c.faults = append(c.faults, checks.KubeletFileUnread.Finding(name,
				"is never read: the kubelet takes only drop-ins whose names end in .conf", "rename it, or move it out of the folder"))
		}
		return nil
	})
}

// walk visits the files below a folder in the kubelet's order.
func (c *Config) walk(folder string, visit func(name string) error) error {
	entries, err := c.CommandLine.files.ReadDir(folder)
	for _, entry := range entries {
		if name := path.Join(folder, entry.Name()); err == nil && entry.IsDir() {
			err = c.walk(name, visit)
		} else if err == nil {
			err = visit(name)
		}
	}
	return err
}

// readLayer reads a file. One that would stop the kubelet becomes a finding, and says nothing.
func (c *Config) readLayer(name string) (Layer, error) {
	layer := Layer{Path: name}
	content, err := c.CommandLine.files.ReadFile(name)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && !c.CommandLine.files.node.Live():
		c.faults = append(c.faults, checks.NotChecked.Finding(name, "is not in the copy, so its settings are not shown", ""))
		return layer, nil
	case missing:
		c.cannotStart(name, "does not exist", "restore it; kubeadm writes the configuration file when a node joins or is upgraded")
		return layer, nil
	case err != nil:
		return layer, err
	}

	fields, unknown, err := ParseFields(content)
	var head struct{ APIVersion, Kind string }
	if err == nil && (yaml.Unmarshal(content, &head) != nil || head.APIVersion != APIVersion || head.Kind != Kind) {
		err = fmt.Errorf("it lacks `apiVersion: %s` or `kind: %s`", APIVersion, Kind)
	}
	if err != nil {
		c.cannotStart(name, fmt.Sprintf("cannot be read (%v)", err), "correct the file")
		return layer, nil
	}
	for _, key := range unknown {
		c.faults = append(c.faults, checks.KubeletFileUnread.Finding(key,
			fmt.Sprintf("in %s is no field, so the kubelet passes over it", name), SuggestField(key)))
	}
	layer.Fields, layer.Content = fields, content
	return layer, nil
}

// SuggestField words the fix for a key that is no field: it may be a flag's name, or a misspelling.
func SuggestField(key string) string {
	last := key[strings.LastIndex(key, ".")+1:]
	if _, nested := schema()[key]; nested {
		return "write the path as nested keys: " + strings.ReplaceAll(key, ".", ": {") + ": ..." + strings.Repeat("}", strings.Count(key, "."))
	}
	if field := FieldOf(last); field != "" && field != last {
		return fmt.Sprintf("%s is a flag's name; the field is %s", last, field)
	}
	if slices.Contains(identityFlags, last) {
		return last + " is a flag that has no field; it follows from cluster.yaml"
	}
	return input.Suggest(key, FieldNames())
}
