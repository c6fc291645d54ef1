// Package cloudconfig reads the configuration of vSphere addons that someone else
// wrote: the cloud provider's YAML and INI, the in-tree provider's, and the CSI
// driver's. It tells what is in effect from what is only written.
package cloudconfig

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
)

// Reader is the program that reads a file, and so decides what its keys mean.
type Reader string

// The readers.
const (
	Provider Reader = "the cloud provider"
	InTree   Reader = "the in-tree provider"
	CSI      Reader = "the CSI driver"
)

// Config is what a file puts in effect.
type Config struct {
	Reader Reader
	// VCenters has each one's settings, with what it inherits from the global section.
	VCenters []VCenter
	// Zones may hold only one of its categories, which turns nothing on.
	Zones bootstrap.Zones
	// Rules are the cloud provider's.
	Rules            bootstrap.AddressRules
	SecretsDirectory string

	// Workspace is the in-tree provider's.
	Workspace Workspace

	// ClusterID and the topology are the CSI driver's.
	ClusterID          string
	TopologyCategories []string
	// TopologyLabels holds the label for a category of Zones.
	TopologyLabels map[string]string

	// Rest is in effect, and has no field above.
	Rest []Setting
	// Ignored is written, and not in effect.
	Ignored []Ignored
}

// VCenter is one vCenter of a file.
type VCenter struct {
	Server      string
	Port        int
	Insecure    bool
	CAFile      string
	Thumbprint  string
	Datacenters []string
	// Account is the login that the file itself holds, if any.
	Account                     bootstrap.Account
	SecretName, SecretNamespace string
	Line                        int
}

// Workspace is where the in-tree provider keeps its VMs and volumes.
type Workspace struct{ Server, Datacenter, Folder string }

// Setting is one key of a file. Its value may be a password, so it does not print.
type Setting struct {
	// Section, Subsection and Key are as the file spells them.
	Section, Subsection, Key string
	Value                    bootstrap.Secret
	Line                     int

	// section and key are the INI names in lower case, for both dialects.
	section, key string
	yaml, bare   bool
	// nested marks a YAML value with keys of its own, which is what {{ placeholder }} reads as.
	nested bool
}

var plainKey = regexp.MustCompile(`^[A-Za-z][\w-]*$`)

// String names the setting. A word without a value is not shown: it may be half a password.
func (s Setting) String() string {
	key := s.Key
	if s.bare && s.key == "" || key != "" && !plainKey.MatchString(key) {
		key = fmt.Sprintf("(line %d)", s.Line)
	}
	// A vCenter may be written as a URL with a login.
	s.Subsection = s.Subsection[strings.LastIndexByte(s.Subsection, '@')+1:]
	if s.yaml {
		return strings.Trim(strings.ReplaceAll(s.Section+"."+s.Subsection+"."+key, "..", "."), ".")
	}
	return "[" + s.Header() + "] " + key
}

// Header is the text between an INI section's brackets.
func (s Setting) Header() string {
	if s.Subsection == "" {
		return s.Section
	}
	return s.Section + ` "` + s.Subsection + `"`
}

// Ignored is a setting that the reader passes over.
type Ignored struct {
	Setting
	// Why completes "it has no effect:".
	Why string
	// Meant is the key that was probably meant, or empty.
	Meant string
	// Fix is set where neither removing nor respelling the key gives what it asks for.
	Fix string
}

// Parse reads a file for that reader. An error gives the line and never its text.
func Parse(reader Reader, name string, data []byte) (*Config, error) {
	settings, err := scan(name, data)
	if err != nil {
		return nil, err
	}
	return interpret(reader, name, settings)
}

// ParseAny reads a file, and guesses its reader from its name and keys.
func ParseAny(name string, data []byte) (*Config, error) {
	settings, err := scan(name, data)
	if err != nil {
		return nil, err
	}
	return interpret(guessReader(name, settings), name, settings)
}

var (
	iniSection   = regexp.MustCompile(`(?im)^[ \t]*\[[ \t]*(global|virtualcenter|workspace|labels|nodes)\b[^\n]*\]`)
	yamlSection  = regexp.MustCompile(`(?im)^\s*[{"']*\s*(global|vcenter)["']?\s*:`)
	startsAsINI  = regexp.MustCompile(`^(\s*([#;].*)?\n)*\s*(\[|[\w-]+\s*=)`)
	isKubernetes = regexp.MustCompile(`(?m)^[\s{"'-]*(apiVersion|kind)["']?\s*:`)
)

// Recognises reports whether text looks like one of these files.
func Recognises(text []byte) bool {
	if startsAsINI.Match(text) {
		return iniSection.Match(text)
	}
	return yamlSection.Match(text) && !isKubernetes.Match(text)
}

func scan(name string, data []byte) ([]Setting, error) {
	text, err := input.Text(name, data)
	if err != nil {
		return nil, err
	}
	scanDialect := scanYAML
	if startsAsINI.Match(text) {
		scanDialect = scanINI
	}
	settings, err := scanDialect(name, text)
	if len(settings) > input.MaxSettings {
		return nil, input.TooManySettings(name)
	}
	return settings, err
}
