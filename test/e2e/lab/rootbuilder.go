package lab

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// rootBuilder assembles a file system under root. After the first error it does nothing.
type rootBuilder struct {
	root string
	err  error
}

func (b *rootBuilder) do(step func() error) {
	if b.err == nil {
		b.err = step()
	}
}

func (b *rootBuilder) path(path string) string { return filepath.Join(b.root, path) }

func (b *rootBuilder) mount(kind, path string, flags uintptr, options string) {
	b.mkdir(path)
	b.attach(kind, path, kind, flags, options)
}

func (b *rootBuilder) bind(source, path string) {
	if info, err := os.Stat(source); err == nil && info.IsDir() {
		b.mkdir(path)
	} else if !exists(b.path(path)) {
		b.write(path, "")
	}
	b.attach(source, path, "", unix.MS_BIND, "")
}

func (b *rootBuilder) makeReadOnly(path string) {
	b.attach("", path, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, "")
}

func (b *rootBuilder) attach(source, path, kind string, flags uintptr, options string) {
	b.do(func() error {
		if err := unix.Mount(source, b.path(path), kind, flags, options); err != nil {
			return fmt.Errorf("mounting %s on %s: %w", source, path, err)
		}
		return nil
	})
}

func (b *rootBuilder) mkdir(path string) {
	b.do(func() error { return os.MkdirAll(b.path(path), 0o755) })
}

func (b *rootBuilder) write(path, line string) {
	b.mkdir(filepath.Dir(path))
	b.do(func() error { return os.WriteFile(b.path(path), []byte(line+"\n"), 0o644) })
}

func (b *rootBuilder) link(target, path string) {
	b.mkdir(filepath.Dir(path))
	b.do(func() error { return os.Symlink(target, b.path(path)) })
}

// list names what is in a folder, and nothing if the path is a file.
func (b *rootBuilder) list(path string) []string {
	entries, _ := os.ReadDir(b.path(path))
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}
