package serve

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// With a process id, these are a run's folders. They are not in host.RunDir, which join removes.
const (
	workPrefix = "/run/kubeadm-vsphere-run."
	// scriptsPrefix is used only where /run forbids programs.
	scriptsPrefix = "/usr/local/.kubeadm-vsphere-scripts."
)

// folder is a command's working folder.
type folder struct{ work, scripts string }

func newFolder() (folder, error) {
	sweep(workPrefix)
	sweep(scriptsPrefix)
	own := strconv.Itoa(os.Getpid())
	f := folder{work: workPrefix + own, scripts: scriptsPrefix + own}
	f.remove() // those of an earlier process with this id
	return f, os.Mkdir(f.work, 0o700)
}

// sweep removes the folders of runs that were killed.
func sweep(prefix string) {
	entries, _ := os.ReadDir(filepath.Dir(prefix)) // what cannot be swept now is left for the next run
	for _, entry := range entries {
		digits, ours := strings.CutPrefix(entry.Name(), filepath.Base(prefix))
		process, err := strconv.Atoi(digits)
		if ours && err == nil && process > 0 && errors.Is(unix.Kill(process, 0), unix.ESRCH) {
			_ = os.RemoveAll(prefix + digits)
		}
	}
}

func (f folder) remove() {
	_ = os.RemoveAll(f.work)
	_ = os.RemoveAll(f.scripts)
}

func (f folder) fill(files map[string][]byte) error {
	var scripts []string
	for name, content := range files {
		if !filepath.IsLocal(name) {
			return fmt.Errorf("the file %q would be outside the working folder", name)
		}
		if err := write(filepath.Join(f.work, name), content); err != nil {
			return err
		}
		if strings.HasPrefix(name, "./") || bytes.HasPrefix(content, []byte("#!")) {
			scripts = append(scripts, name)
		}
	}
	// Links come last, so that no file is written through one.
	for _, name := range scripts {
		if err := f.makeRunnable(name, files[name]); err != nil {
			return err
		}
	}
	return nil
}

// makeRunnable turns a file into a link to a runnable copy, if it cannot run where it is.
func (f folder) makeRunnable(name string, content []byte) error {
	path, elsewhere := filepath.Join(f.work, name), filepath.Join(f.scripts, name)
	if err := os.Chmod(path, 0o700); err != nil || unix.Access(path, unix.X_OK) == nil {
		return err
	}
	if err := write(elsewhere, content); err != nil {
		return err
	}
	return errors.Join(os.Chmod(elsewhere, 0o700), os.Remove(path), os.Symlink(elsewhere, path))
}

func write(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o600)
}
