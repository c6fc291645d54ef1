package bundle

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
)

const fixOut = "give --out a folder of its own, which may be new, empty or an earlier bundle"

// Write makes dir hold the bundle, whole or not at all.
func (b *Bundle) Write(gate *change.Gate, dir string) error {
	refill := change.Refill{Marker: formatFile, Check: func() error { return Replaceable(dir) }}
	return gate.RefillDir(dir, change.Tree{Files: b.Files, Redact: redactor(b.Files)}, refill)
}

// FinishWrite completes a write into a mount point that was cut off.
func FinishWrite(gate *change.Gate, dir string) error { return gate.FinishRefill(dir, formatFile) }

// Replaceable refuses a folder that holds anything but what an earlier render wrote, since that would be lost.
func Replaceable(dir string) error {
	if holdsWorkingFolder(dir) {
		return diag.Problems{{
			File:    dir,
			Message: "is or holds the working folder, and a bundle is replaced as a whole",
			Fix:     "run the command from outside it",
		}}
	}
	old, err := readExisting(dir)
	if err != nil {
		return err
	}
	var problems diag.Problems
	if len(old.foreign) > 0 {
		problems = append(problems, diag.Problem{
			File:    dir,
			Message: "holds what is no part of the bundle and would be lost: " + term.List(old.foreign),
			Fix:     "move that out of it; in a git repository, keep the bundle in a subfolder",
		})
	}
	if len(old.edited) > 0 {
		problems = append(problems, diag.Problem{File: dir, Message: "has edits that would be lost, in " + term.List(old.edited),
			Fix: "make the changes in the original cluster.yaml, with settings or patches; then delete the edited files"})
	}
	return problems.Err()
}

func holdsWorkingFolder(dir string) bool {
	folder, err := os.Stat(dir)
	if err != nil {
		return false
	}
	working, _ := os.Getwd()
	working, _ = filepath.EvalSymlinks(working)
	for ; ; working = filepath.Dir(working) {
		if info, err := os.Stat(working); err == nil && os.SameFile(folder, info) {
			return true
		}
		if filepath.Dir(working) == working {
			return false
		}
	}
}

// existing is what a folder holds before a bundle replaces it.
type existing struct {
	// files holds those that its SHA256SUMS lists, and that file.
	files map[string][]byte
	// edited lists those among them that have changed, and foreign all else.
	edited, foreign []string
}

func isContent(entry fs.DirEntry) bool { return !entry.IsDir() || !change.IsAside(entry.Name()) }

// readExisting reads a folder that is absent, empty or a bundle, and refuses any other.
func readExisting(dir string) (existing, error) {
	old := existing{files: map[string][]byte{}}
	switch entries, err := os.ReadDir(dir); {
	case errors.Is(err, fs.ErrNotExist) && !exists(dir), err == nil && !slices.ContainsFunc(entries, isContent):
		return old, nil
	case err != nil:
		return old, diag.Problems{{File: dir, Message: "is not a folder that can be read", Fix: fixOut}}
	}
	listed, err := readSums(dir, fixOut)
	if err != nil {
		return old, err
	}
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		_, known := listed[name]
		switch {
		case err != nil:
			return err
		case entry.IsDir() && change.IsAside(name):
			return fs.SkipDir
		case entry.IsDir():
			// A folder of the user's is named once, not by all that it holds.
			if path.Dir(name) == "." && name != "." && name+"/" != addonsDir && name+"/" != nodesDir {
				old.foreign = append(old.foreign, name)
				return fs.SkipDir
			}
			return nil
		case !entry.Type().IsRegular() || !known && name != sumsFile:
			old.foreign = append(old.foreign, name)
			return nil
		}
		content, err := readFile(dir, name)
		if rendered := verified(listed, name, content); rendered != nil {
			content = rendered
		} else if name == sumsFile {
			content = listed.encode()
		} else {
			old.edited = append(old.edited, name)
		}
		old.files[name] = content
		return err
	})
	return old, err
}
