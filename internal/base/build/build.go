// Package build says which build of this module is running.
package build

import (
	"cmp"
	"runtime/debug"
)

const (
	module = "github.com/kubeadm-vsphere/kubeadm-vsphere"
	// MainPackage is the program's package.
	MainPackage = module + "/cmd/kubeadm-vsphere"
	// Unversioned is the version of a build that has none.
	Unversioned = "(devel)"
)

// version is set by the linker, from git.
var version string

// Version returns this module's version, also in another program that imports it.
func Version() string {
	var recorded string // as by `go install ...@VERSION`
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, linked := range append(info.Deps, &info.Main) {
			if linked.Path == module {
				recorded = linked.Version
			}
		}
	}
	return cmp.Or(version, recorded, Unversioned)
}

// IsProgram reports whether the running executable is kubeadm-vsphere itself, and not a user of its Go API.
func IsProgram() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && info.Path == MainPackage
}
