package host

import (
	"os"
	"path"
	"path/filepath"
)

// LookPath returns where a program is, or nothing. After PATH it tries the system's folders, which a user's PATH may lack.
func (h *Host) LookPath(program string) string {
	system := []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}
	for _, folder := range append(filepath.SplitList(os.Getenv("PATH")), system...) {
		name := path.Join(folder, program)
		if info, err := h.Stat(name); err == nil && !info.IsDir() && path.IsAbs(name) {
			return name
		}
	}
	return ""
}

// SameFile reports whether two paths lead to one file or folder.
func (h *Host) SameFile(first, second string) bool {
	a, errA := h.Stat(first)
	b, errB := h.Stat(second)
	return errA == nil && errB == nil && os.SameFile(a, b)
}

// Glob lists the files that match a pattern in its last part, sorted by name.
func (h *Host) Glob(pattern string) (names []string) {
	entries, _ := h.ReadDir(path.Dir(pattern)) // no folder, no files
	for _, entry := range entries {
		if matches, _ := path.Match(path.Base(pattern), entry.Name()); matches && !entry.IsDir() {
			names = append(names, path.Join(path.Dir(pattern), entry.Name()))
		}
	}
	return names
}
