package archive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/format"
)

// Read reads an archive that is not encrypted to its very end, and checks every file against its digest.
// The snapshot goes to that writer, and counts only if there is no error.
func Read(in io.Reader, snapshot io.Writer) (*Archive, error) {
	unzipped, err := gzip.NewReader(in)
	if err != nil {
		return nil, err
	}
	packed := tar.NewReader(unzipped)
	table, err := readContents(packed)
	if err != nil {
		return nil, err
	}
	a := &Archive{Origin: table.Origin, Keys: Keys{}}
	for _, file := range table.Files {
		if err := a.readFile(packed, file, snapshot); err != nil {
			return nil, fmt.Errorf("%.200q: %w", file.Name, err)
		}
	}
	if _, err := packed.Next(); err == nil {
		return nil, errors.New("it holds a file that its " + contentsName + " does not list")
	} else if !errors.Is(err, io.EOF) {
		return nil, err
	}
	// gzip and age notice a missing end only there.
	if _, err := io.Copy(io.Discard, unzipped); err != nil {
		return nil, err
	}
	return a, a.checkComplete()
}

func readContents(packed *tar.Reader) (table contents, _ error) {
	header, err := packed.Next()
	if err != nil {
		return table, err
	}
	if header.Name != contentsName || header.Size > maxSmallFiles {
		return table, errors.New("it does not begin with " + contentsName)
	}
	text, err := io.ReadAll(packed)
	if err != nil {
		return table, err
	}
	// A later format may not decode, and is still to be named as such.
	undecoded := json.Unmarshal(text, &table)
	if err := format.Check(contentsName, table.Version, version); err != nil {
		return table, err
	}
	if undecoded != nil {
		return table, undecoded
	}
	room := int64(maxSmallFiles)
	for _, file := range table.Files {
		if file.Name == snapshotName {
			continue
		}
		if file.Size < 0 || file.Size > room {
			return table, errors.New("its keys are too large to be keys")
		}
		room -= file.Size
	}
	return table, nil
}

func (a *Archive) readFile(packed *tar.Reader, file entry, snapshot io.Writer) error {
	header, err := packed.Next()
	if err != nil {
		return err
	}
	if header.Name != file.Name || header.Size != file.Size {
		return errors.New("another file is in its place")
	}
	var content bytes.Buffer
	var out io.Writer = &content
	if file.Name == snapshotName {
		out = snapshot
	}
	_, sum, err := digestOf(io.TeeReader(packed, out))
	if err != nil {
		return err
	}

	key, isKey := strings.CutPrefix(file.Name, keysFolder)
	switch {
	case sum != file.SHA256:
		return errors.New("it does not match its digest")
	case file.Name == snapshotName:
		a.SnapshotSize, a.SnapshotSHA256 = file.Size, sum
	case file.Name == clusterName:
		a.ClusterYAML = content.Bytes()
	case isKey && key == path.Join("/", key):
		a.Keys[key] = Key{Mode: file.Mode.Perm(), Content: content.Bytes()}
	default:
		return errors.New("no archive holds such a file")
	}
	return nil
}

func (a *Archive) checkComplete() error {
	switch {
	case a.SnapshotSize == 0:
		return errors.New("it has no snapshot of etcd")
	case len(a.Keys.Authorities()) == 0:
		return errors.New("it has no certificate authority")
	case a.EncryptionConfig != "" && len(a.Keys[a.EncryptionConfig].Content) == 0:
		return errors.New("it lacks the encryption keys that its snapshot needs")
	}
	return nil
}
