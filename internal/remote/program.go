package remote

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"debug/buildinfo"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/pgzip"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/build"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

// programsVariable names a folder of release binaries.
const programsVariable = "KUBEADM_VSPHERE_PROGRAMS"

// program is a build of this program for the nodes.
type program struct {
	digest     string
	compressed func() ([]byte, error)
}

func loadProgram(path string) (*program, error) {
	hash := sha256.New()
	if err := copyFile(hash, path); err != nil {
		return nil, err
	}
	return &program{
		digest: hex.EncodeToString(hash.Sum(nil)),
		compressed: sync.OnceValues(func() ([]byte, error) {
			var buffer bytes.Buffer
			// Every node waits for this, so it takes all cores.
			packer, _ := pgzip.NewWriterLevel(&buffer, pgzip.BestSpeed) // the level is valid
			err := cmp.Or(copyFile(packer, path), packer.Close())
			return buffer.Bytes(), err
		}),
	}, nil
}

func copyFile(to io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(to, file)
	return err
}

// goArch turns the name that uname gives an architecture into Go's.
func goArch(machine string) string {
	return cmp.Or(map[string]string{"x86_64": "amd64", "aarch64": "arm64"}[machine], machine)
}

// findProgram returns the running program if it suits the nodes, and otherwise the release binary of its version.
func findProgram(arch string) (*program, error) {
	if runtime.GOOS == "linux" && runtime.GOARCH == arch && build.IsProgram() {
		return loadProgram("/proc/self/exe") // also if the file has been replaced since
	}
	var folders []string
	if named := os.Getenv(programsVariable); named != "" {
		folders = append(folders, named)
	}
	if self, err := os.Executable(); err == nil {
		folders = append(folders, filepath.Dir(self))
	}
	path, err := findRelease(folders, build.Version(), arch)
	if err != nil {
		return nil, err
	}
	return loadProgram(path)
}

func findRelease(folders []string, version, arch string) (string, error) {
	if version == build.Unversioned {
		return "", diag.WithFix(fmt.Errorf("the nodes need kubeadm-vsphere for linux/%s, and this build has no version to match", arch),
			"in a checkout run `make dist`, and use the program for this machine in dist/")
	}
	name := fmt.Sprintf("kubeadm-vsphere_%s_linux_%s", strings.TrimPrefix(version, "v"), arch)
	fix := fmt.Sprintf("take that file from the release, or run `make dist TARGETS=linux/%s` in a checkout of %s; "+
		"put it beside this program, or name its folder in %s", arch, version, programsVariable)
	for _, folder := range folders {
		path := filepath.Join(folder, name)
		if _, err := os.Stat(path); err == nil {
			return path, diag.WithFix(checkRelease(path, version, arch), fix)
		}
	}
	return "", diag.WithFix(fmt.Errorf("the nodes need %s, which is not in %s", name, strings.Join(folders, " or ")), fix)
}

// checkRelease refuses a file that is not what its name says.
func checkRelease(path, version, arch string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	info, err := buildinfo.Read(bytes.NewReader(content))
	has := func(key, value string) bool {
		return slices.Contains(info.Settings, debug.BuildSetting{Key: key, Value: value})
	}
	switch {
	case err != nil || info.Path != build.MainPackage:
		return fmt.Errorf("%s is no build of kubeadm-vsphere", path)
	case !has("GOOS", "linux") || !has("GOARCH", arch):
		return fmt.Errorf("%s is not built for linux/%s", path, arch)
	// Go records no linker flags under -trimpath, and the linker ends the string that they set with a zero.
	case info.Main.Version != version && !bytes.Contains(content, []byte(version+"\x00")):
		return fmt.Errorf("%s is not version %s", path, version)
	}
	return nil
}
