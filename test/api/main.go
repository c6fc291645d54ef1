// Command api writes what packages export as Go declarations without bodies, for hack/apidiff.sh.
// Unlike the compiler's export data, that is small, readable, and valid for every later toolchain.
//
// usage: api FOLDER PACKAGE...    (each package after those that it imports)
package main

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: api FOLDER PACKAGE...")
	}
	if err := run(os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func run(folder string, paths []string) error {
	compiled, err := compile(paths)
	if err != nil {
		return err
	}
	homes := map[*types.TypeName]home{}
	for _, path := range paths {
		pkg, err := compiled.Import(path)
		if err != nil {
			return err
		}
		text, err := declarations(pkg, homes)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if err := os.WriteFile(filepath.Join(folder, pkg.Name()+".txt"), text, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// compile builds the packages, and returns an importer that reads them from the build cache.
func compile(paths []string) (types.Importer, error) {
	list := exec.Command("go", append([]string{"list", "-export", "-f", "{{.ImportPath}} {{.Export}}"}, paths...)...)
	list.Stderr = os.Stderr
	out, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	files := map[string]string{}
	for line := range strings.Lines(string(out)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		files[path] = file
	}
	open := func(path string) (io.ReadCloser, error) { return os.Open(files[path]) }
	return importer.ForCompiler(token.NewFileSet(), "gc", open), nil
}
