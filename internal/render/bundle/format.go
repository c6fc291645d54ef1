package bundle

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/format"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
)

// formatVersion rises when an older program would misread a bundle.
const formatVersion = 1

const (
	formatKind = "Bundle"
	fixDamage  = "copy the bundle again, or render it into an empty folder"
)

// marker is the content of formatFile.
type marker struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Version    int    `json:"version"`
}

func formatText() []byte {
	text, _ := toyaml.Marshal(marker{bootstrap.APIVersion, formatKind, formatVersion}) // plain values always encode
	return text
}

// readSums returns the checksums of a folder that holds a bundle in a known format.
// For any other folder it returns a problem with that fix.
func readSums(dir, fix string) (sums, error) {
	var found marker
	if info, err := os.Stat(filepath.Join(dir, formatFile)); err == nil && info.Mode().IsRegular() {
		text, err := input.ReadFile(filepath.Join(dir, formatFile))
		if err != nil {
			return nil, err
		}
		_ = yaml.Unmarshal(text, &found) // another program's file of that name marks no bundle
	}
	switch err := format.Check(dir, found.Version, formatVersion); {
	case found.Kind != formatKind || errors.Is(err, format.ErrNoVersion):
		return nil, diag.Problems{{File: dir, Message: "is not a bundle: it has no " + formatFile + " of kubeadm-vsphere", Fix: fix}}
	case err != nil:
		return nil, diag.Problems{{
			File:    dir,
			Message: fmt.Sprintf("is a bundle of format %d, and this program knows %d", found.Version, formatVersion),
			Fix:     "use the release of kubeadm-vsphere that rendered it, or a newer one",
		}}
	}
	file := filepath.Join(dir, sumsFile)
	text, err := input.ReadFile(file)
	if err != nil {
		return nil, err
	}
	return parseSums(file, text)
}
