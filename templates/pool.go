package templates

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/format"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// Paths within a node's folder, which becomes /etc/kubernetes/vsphere on the node.
const (
	InitFile    = "init.yaml"
	JoinFile    = "join.yaml"
	UpgradeFile = "upgrade.yaml"
	DropInFile  = "kubelet.conf.d/50-pool.conf"
	PatchesDir  = "patches"
	FilesDir    = "files"
)

// Each of these stands for a whole YAML value in a pool's files.
const (
	namePlaceholder             = "<node-name>"
	providerIDPlaceholder       = "<provider-id>"
	nodeIPPlaceholder           = "<node-ip>"
	advertiseAddressPlaceholder = "<advertise-address>"
)

const poolVersion = 1

// Pool is the folder of a pool's nodes with placeholders where they differ. It can be stored as JSON.
type Pool struct {
	// Version is that of this format.
	Version int            `json:"version"`
	Name    string         `json:"name"`
	Role    bootstrap.Role `json:"role"`
	// Files holds the text by slash-separated path.
	Files map[string]string `json:"files"`
}

// Identity is what differs between the nodes of a pool.
type Identity struct {
	Name       string
	ProviderID string
	// IPs holds one node IP for each IP family, the primary first.
	IPs []netip.Addr
}

// Render returns a node's files by slash-separated path. It trusts neither the
// identity nor the pool, which may have been read from a cluster.
func (p Pool) Render(node Identity) (map[string][]byte, error) {
	if err := p.validate(); err != nil {
		return nil, err
	}
	if err := node.validate(); err != nil {
		return nil, err
	}
	values := [...][2]string{
		{namePlaceholder, node.Name},
		{providerIDPlaceholder, node.ProviderID},
		{nodeIPPlaceholder, lists.Join(node.IPs, ",")},
		{advertiseAddressPlaceholder, node.IPs[0].String()},
	}
	files := make(map[string][]byte, len(p.Files))
	for name, text := range p.Files {
		if name == InitFile || name == JoinFile {
			// Only the first document is the node's own. The values are plain ASCII by
			// now, and in quotes even a name such as 007 or no stays text.
			end := len(text)
			if i := strings.Index(text, "\n"+documentSeparator); i >= 0 {
				end = i + 1
			}
			own := text[:end]
			for _, value := range values {
				own = strings.ReplaceAll(own, ": "+value[0]+"\n", ": "+strconv.Quote(value[1])+"\n")
			}
			text = own + text[end:]
		}
		files[name] = []byte(text)
	}
	return files, nil
}

func (p Pool) validate() error {
	switch err := format.Check(fmt.Sprintf("pool %q", p.Name), p.Version, poolVersion); {
	case errors.Is(err, format.ErrNewer):
		return err
	case err != nil || p.Files[JoinFile] == "":
		return fmt.Errorf("the files of pool %q are incomplete", p.Name)
	}
	for name := range p.Files {
		if !fs.ValidPath(name) || name == "." {
			return fmt.Errorf("pool %q has the file name %q, which leads out of a node's folder", p.Name, name)
		}
	}
	return nil
}

func (n Identity) validate() error {
	uuid, bound := bootstrap.ParseProviderID(n.ProviderID)
	switch {
	case len(validation.IsDNS1123Subdomain(n.Name)) > 0:
		return fmt.Errorf("%q is not a valid Node name", n.Name)
	case !bound || n.ProviderID != bootstrap.ProviderID(uuid):
		return fmt.Errorf("node %s: %q is not vsphere:// and a UUID in lower case", n.Name, n.ProviderID)
	case len(n.IPs) == 0 || len(n.IPs) > 2 || len(n.IPs) == 2 && n.IPs[0].Is4() == n.IPs[1].Is4():
		return fmt.Errorf("node %s needs one node IP for each IP family, and has %v", n.Name, n.IPs)
	}
	for _, ip := range n.IPs {
		if !ip.IsGlobalUnicast() || ip.Zone() != "" {
			return fmt.Errorf("node %s: %q cannot be a node IP", n.Name, ip)
		}
	}
	return nil
}
