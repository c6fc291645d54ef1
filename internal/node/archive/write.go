package archive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
)

// Write streams the archive, with a snapshot that it reads twice.
func (a *Archive) Write(out io.Writer, snapshot io.ReadSeeker) error {
	table := contents{Version: version, Origin: a.Origin}
	var sources []io.Reader
	add := func(name string, mode fs.FileMode, source io.ReadSeeker) error {
		size, sum, err := digestOf(source)
		if err != nil {
			return err
		}
		table.Files, sources = append(table.Files, entry{Name: name, Mode: mode, Size: size, SHA256: sum}), append(sources, source)
		_, err = source.Seek(0, io.SeekStart)
		return err
	}
	err := add(clusterName, 0o600, bytes.NewReader(a.ClusterYAML))
	for _, name := range slices.Sorted(maps.Keys(a.Keys)) {
		err = errors.Join(err, add(entryName(name), a.Keys[name].Mode, bytes.NewReader(a.Keys[name].Content)))
	}
	if err := errors.Join(err, add(snapshotName, 0o600, snapshot)); err != nil {
		return err
	}
	text, err := json.MarshalIndent(table, "", "  ")
	if err != nil {
		return err
	}
	first := entry{Name: contentsName, Mode: 0o600, Size: int64(len(text))}
	return a.pack(out, slices.Insert(table.Files, 0, first), slices.Insert(sources, 0, io.Reader(bytes.NewReader(text))))
}

func (a *Archive) pack(out io.Writer, files []entry, sources []io.Reader) error {
	// A control plane has little CPU to spare, and a snapshot packs well at any level.
	zipped, err := gzip.NewWriterLevel(out, gzip.BestSpeed)
	if err != nil {
		return err
	}
	packed := tar.NewWriter(zipped)
	for i, file := range files {
		if err := packed.WriteHeader(&tar.Header{Name: file.Name, Mode: int64(file.Mode), Size: file.Size, ModTime: a.Taken}); err != nil {
			return err
		}
		if _, err := io.Copy(packed, sources[i]); err != nil {
			return err
		}
	}
	return errors.Join(packed.Close(), zipped.Close())
}

func digestOf(source io.Reader) (size int64, sum string, _ error) {
	hash := sha256.New()
	size, err := io.Copy(hash, source)
	return size, hex.EncodeToString(hash.Sum(nil)), err
}
