package change

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Refill says how [Gate.RefillDir] treats a folder.
type Refill struct {
	// Marker is the file at the top of the tree without which no reader takes the folder for one.
	Marker string
	// Check refuses content that must not be lost. It runs when the new content is ready, and its error is returned as it is.
	Check func() error
}

// IsAside reports whether an entry at the top of a folder is no part of its content: the file system's own, or a refill's work.
func IsAside(name string) bool { return name == "lost+found" || name == workFolder }

// RefillDir is [Gate.ReplaceDir] for a folder of the user's. The folder keeps its mode, owner and
// extended attributes, and a file that is saved in it after the check stays. One that cannot be swapped
// for another, such as a mount point, is changed in place, and lacks the marker until it is whole.
func (g *Gate) RefillDir(dir string, tree Tree, refill Refill) error {
	if info, err := os.Stat(dir); g.DryRun || err != nil || !info.IsDir() {
		if err := refill.Check(); err != nil {
			return err
		}
	}
	if g.DryRun {
		return g.ReplaceDir(dir, tree)
	}
	names, err := localNames(dir, tree)
	if err != nil {
		return err
	}
	r := &refilling{gate: g, Refill: refill, tree: tree, names: names}
	err = r.run(dir)
	if err != nil && r.refusal == nil {
		return fmt.Errorf("write %s: %w", dir, err)
	}
	return err
}

// refilling is one run of RefillDir.
type refilling struct {
	Refill
	gate  *Gate
	tree  Tree
	names []string
	dir   string
	// checked holds the entries that Check has let go, and refusal its error.
	checked map[string]fs.FileInfo
	refusal error
}

func (r *refilling) run(dir string) (err error) {
	var staged string
	if r.dir, staged, err = stagingPlace(dir); err != nil {
		return err
	}
	if exists(r.dir) {
		unlock, err := lockDir(r.dir)
		if err != nil {
			return err
		}
		defer unlock()
		if err := finishInPlace(r.dir, r.Marker); err != nil {
			return err
		}
		if !makeTwin(r.dir, staged) {
			return r.inPlace()
		}
	}
	return r.swap(staged)
}

func (r *refilling) swap(staged string) error {
	err := r.gate.stageTree(staged, r.names, r.tree)
	replaced := false
	if err == nil {
		err = r.gate.step("commit "+r.dir, func() error {
			if err := r.check(); err != nil {
				return err
			}
			replaced = exists(r.dir)
			if !replaced {
				return os.Rename(staged, r.dir)
			}
			return exchange(staged, r.dir)
		})
	}
	if err == nil && replaced {
		return r.retire(staged, staged)
	}
	_ = os.RemoveAll(staged)
	return err
}

// check notes the folder's entries first, so that whatever Check has not seen differs from the note.
func (r *refilling) check() error {
	r.checked = map[string]fs.FileInfo{}
	_ = fs.WalkDir(os.DirFS(r.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil // what is not noted is kept
		}
		if IsAside(name) && entry.IsDir() {
			return fs.SkipDir
		}
		if info, err := entry.Info(); err == nil {
			r.checked[name] = info
		}
		return nil
	})
	r.refusal = r.Check()
	return r.refusal
}

// retire brings back what was saved in the old content since the check, and then removes work, which is or holds that content.
func (r *refilling) retire(old, work string) error {
	err := fs.WalkDir(os.DirFS(old), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		before, checked := r.checked[name]
		if name == "." || checked && (info.IsDir() || info.Size() == before.Size() && info.ModTime().Equal(before.ModTime())) {
			return nil
		}
		if err := moveBack(filepath.Join(old, name), filepath.Join(r.dir, name)); err != nil || !info.IsDir() {
			return err
		}
		return fs.SkipDir
	})
	if err != nil {
		kept := fmt.Sprintf("%s.kept-%d", work, os.Getpid()) // a name that no later run clears away
		return fmt.Errorf("it has the new content, and the old stays in %s: %w", kept, errors.Join(err, os.Rename(work, kept)))
	}
	_ = os.RemoveAll(work)
	return nil
}

// moveBack gives a file another name if the new content has taken its own.
func moveBack(from, to string) error {
	for exists(to) {
		to += ".saved"
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	return os.Rename(from, to)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
