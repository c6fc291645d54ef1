package change

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// Tree is the whole content of a folder.
type Tree struct {
	// Files holds the content by slash-separated path.
	Files map[string][]byte
	// Durable makes the files outlast a power cut, at the cost of a flush for each.
	Durable bool
	// Keep, if set, names the entries of the old folder that stay beside the files.
	Keep func(name string) bool
	// Redact, if set, makes a file's content fit for a dry run to print.
	Redact func([]byte) []byte
}

// ReplaceDir makes a folder hold the tree and nothing else. After a failure
// or a kill at any moment it holds the old content or the new, whole.
func (g *Gate) ReplaceDir(dir string, tree Tree) error {
	names, err := localNames(dir, tree)
	if err != nil {
		return err
	}
	if g.DryRun {
		for _, name := range names {
			path, shown := filepath.Join(dir, name), tree.Files[name]
			if tree.Redact != nil {
				shown = tree.Redact(shown)
			}
			g.Announce(describeWrite(path, shown))
			if present, err := os.ReadFile(path); err != nil || !bytes.Equal(present, tree.Files[name]) {
				g.pending.Store(true)
			}
		}
		return g.reportDropped(dir, tree)
	}
	if err := g.replaceDir(dir, names, tree); err != nil {
		return fmt.Errorf("write %s: %w", dir, err)
	}
	return nil
}

func localNames(dir string, tree Tree) ([]string, error) {
	names := slices.Sorted(maps.Keys(tree.Files))
	for _, name := range names {
		if !filepath.IsLocal(name) {
			return nil, fmt.Errorf("write %s: the file name %q leads out of the folder", dir, name)
		}
	}
	return names, nil
}

// reportDropped names the files of the old folder that the tree neither replaces nor keeps.
func (g *Gate) reportDropped(dir string, tree Tree) error {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if IsAside(name) && entry.IsDir() {
			return fs.SkipDir
		}
		if err != nil {
			return fmt.Errorf("read %s: %w", dir, err)
		}
		if _, replaced := tree.Files[name]; !entry.IsDir() && !replaced && (tree.Keep == nil || !tree.Keep(name)) {
			g.report("remove %s", filepath.Join(dir, name))
		}
		return nil
	})
}

// stagingPlace resolves a folder's path, and returns a free one beside it.
func stagingPlace(dir string) (resolved, staged string, _ error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", "", err
	}
	if target, err := filepath.EvalSymlinks(dir); err == nil {
		dir = target
	}
	parent, prefix := filepath.Dir(dir), "."+filepath.Base(dir)+stagedSuffix+"-"
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return "", "", err
	}
	removeAbandoned(parent, prefix)
	return dir, filepath.Join(parent, fmt.Sprint(prefix, os.Getpid())), nil
}

func (g *Gate) replaceDir(dir string, names []string, tree Tree) error {
	dir, staged, err := stagingPlace(dir)
	if err != nil {
		return err
	}
	// After the exchange this holds the old content.
	defer func() { _ = os.RemoveAll(staged) }()

	if err := g.stageTree(staged, names, tree); err != nil {
		return err
	}
	if err := carryOver(dir, staged, tree); err != nil {
		return err
	}
	err = g.step("commit "+dir, func() error {
		if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
			return os.Rename(staged, dir)
		}
		return exchange(staged, dir)
	})
	if err != nil || !tree.Durable {
		return err
	}
	return syncPath(filepath.Dir(dir))
}

func (g *Gate) stageTree(staged string, names []string, tree Tree) error {
	if err := os.MkdirAll(staged, 0o755); err != nil {
		return err
	}
	workers := runtime.GOMAXPROCS(0)
	if g.Before != nil {
		workers = 1 // a test counts on the order of steps
	}
	var group errgroup.Group
	for share := range slices.Chunk(names, len(names)/workers+1) {
		group.Go(func() error {
			for _, name := range share {
				write := func() error {
					path := filepath.Join(staged, name)
					if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
						return err
					}
					return createFile(path, tree.Files[name], 0o644, tree.Durable)
				}
				if err := g.step("stage "+name, write); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil || !tree.Durable {
		return err
	}
	folders := map[string]bool{staged: true}
	for _, name := range names {
		for folder := filepath.Dir(filepath.Join(staged, name)); !folders[folder]; folder = filepath.Dir(folder) {
			folders[folder] = true
		}
	}
	for folder := range folders {
		if err := syncPath(folder); err != nil {
			return err
		}
	}
	return nil
}

// removeAbandoned clears away what killed runs had staged.
func removeAbandoned(parent, prefix string) {
	siblings, _ := os.ReadDir(parent)
	for _, sibling := range siblings {
		if owner, ok := strings.CutPrefix(sibling.Name(), prefix); ok && abandonedBy(owner) {
			_ = os.RemoveAll(filepath.Join(parent, sibling.Name()))
		}
	}
}
