package systemd

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
)

// searchPath lists the folders of system units. The first has the highest priority.
var searchPath = []string{
	"/etc/systemd/system.control", "/run/systemd/system.control", "/run/systemd/transient", "/run/systemd/generator.early",
	"/etc/systemd/system", "/etc/systemd/system.attached", "/run/systemd/system", "/run/systemd/system.attached",
	"/run/systemd/generator", "/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system",
	"/run/systemd/generator.late",
}

// unitFile is a unit or one of its drop-ins.
type unitFile struct {
	path    string
	content []byte
}

// findUnit returns the unit's file and then its drop-ins, in the order in which they apply.
func findUnit(files Files, name string) ([]unitFile, error) {
	var paths []string
	for _, folder := range searchPath {
		names, err := list(files, folder)
		if err != nil {
			return nil, err
		}
		if slices.Contains(names, name) {
			paths = append(paths, path.Join(folder, name))
			break
		}
	}
	hasMain := len(paths) > 0

	// Drop-ins apply in the order of their names, wherever they are. Of two with one name, only the first found does.
	dropIns := map[string]string{}
	for _, owner := range []string{name + ".d", "service.d"} {
		for _, folder := range searchPath {
			names, err := list(files, path.Join(folder, owner))
			if err != nil {
				return nil, err
			}
			for _, file := range names {
				if dropIns[file] == "" && strings.HasSuffix(file, ".conf") && !strings.HasPrefix(file, ".") {
					dropIns[file] = path.Join(folder, owner, file)
				}
			}
		}
		if !hasMain && len(dropIns) == 0 {
			return nil, fmt.Errorf("%s: %w", name, ErrNoUnit)
		}
	}
	for _, file := range slices.Sorted(maps.Keys(dropIns)) {
		paths = append(paths, dropIns[file])
	}

	found := make([]unitFile, len(paths))
	for i, file := range paths {
		// In a copy of a machine's files, a link to /dev/null leads nowhere.
		content, err := files.ReadFile(file)
		if err != nil && !absent(err) {
			return nil, err
		}
		found[i] = unitFile{file, content}
	}
	if hasMain && len(found[0].content) == 0 {
		return nil, fmt.Errorf("%s is masked: %s is empty or leads nowhere", name, found[0].path)
	}
	return found, nil
}

func list(files Files, folder string) ([]string, error) {
	entries, err := files.ReadDir(folder)
	if err != nil && !absent(err) {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if !entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

func absent(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) }

// directive is a line of a unit's Service section.
type directive struct {
	key    string
	value  text
	source string
}

// directives also reports whether a setting comes before the first section, where systemd passes over it.
func (f unitFile) directives() (directives []directive, sectionless bool) {
	section := ""
	for _, line := range logicalLines(f.content) {
		line = line.trimSpace()
		switch key, value, isSetting := line.cut('='); {
		case line.len() == 0:
		case line.bytes[0] == '[':
			section = line.String()
		case section == "":
			sectionless = true
		case isSetting && section == "[Service]":
			directives = append(directives, directive{key.trimSpace().String(), value.trimSpace(), f.path})
		}
	}
	return directives, sectionless
}

// logicalLines leaves out comments, and joins each line that ends in a backslash with the next.
func logicalLines(content []byte) []text {
	var lines []text
	var joined text
	// A carriage return on its own ends a line too.
	content = bytes.Clone(content)
	for i, b := range content {
		if b == '\r' && !bytes.HasPrefix(content[i+1:], []byte("\n")) {
			content[i] = '\n'
		}
	}
	file := fileText(content)
	start := len(content) - len(bytes.TrimPrefix(content, []byte("\ufeff")))
	for raw := range bytes.Lines(content[start:]) {
		raw, end := bytes.TrimRight(raw, "\r\n"), start+len(raw)
		line := file.slice(start, start+len(raw))
		start = end
		if trimmed := line.trimSpace(); trimmed.len() > 0 && isOneOf(trimmed.bytes[0], "#;") {
			continue
		}
		if backslashes := len(raw) - len(bytes.TrimRight(raw, `\`)); backslashes%2 == 0 {
			joined.append(line)
			lines, joined = append(lines, joined), text{}
			continue
		}
		// The space stands for no byte of the file, so no edit takes the backslash away.
		at := line.from[line.len()-1].start
		joined.append(line.slice(0, line.len()-1))
		joined.append(text{[]byte{' '}, []span{{at, at}}})
	}
	return append(lines, joined)
}
