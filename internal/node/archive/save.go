package archive

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"filippo.io/age"
)

const partialSuffix = ".partial"

// Saved is an archive that is on disk.
type Saved struct {
	*Archive
	Size int64
}

// Save stores the archive that produce writes, encrypted unless recipient is nil. Only its owner can read the file, and
// it appears only once the archive has proved whole and has been read back. The caller passes the gate first.
func Save(path string, recipient age.Recipient, produce func(io.Writer) error) (saved Saved, _ error) {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*"+partialSuffix)
	if err != nil {
		return saved, err
	}
	defer os.Remove(file.Name())
	defer file.Close()

	written := sha256.New()
	if saved.Archive, err = copyVerified(io.MultiWriter(file, written), recipient, produce); err != nil {
		return saved, err
	}
	if err := file.Sync(); err != nil {
		return saved, err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return saved, err
	}
	size, sum, err := digestOf(file)
	if err != nil {
		return saved, err
	}
	if sum != hex.EncodeToString(written.Sum(nil)) {
		return saved, errors.New("the file does not read back as it was written")
	}
	saved.Size = size
	if err := os.Rename(file.Name(), path); err != nil {
		return saved, err
	}
	return saved, syncFolder(filepath.Dir(path))
}

// PartialOf returns the name of the archive that a killed Save has left this file of, or nothing.
func PartialOf(name string) string {
	numbered, partial := strings.CutSuffix(name, partialSuffix)
	if !partial || !strings.HasPrefix(numbered, ".") {
		return ""
	}
	return strings.TrimSuffix(numbered[1:], filepath.Ext(numbered[1:]))
}

// copyVerified checks the archive on its way, since without the private key nobody can do that afterwards.
func copyVerified(out io.Writer, recipient age.Recipient, produce func(io.Writer) error) (*Archive, error) {
	finish := func() error { return nil }
	if recipient != nil {
		encrypted, err := age.Encrypt(out, recipient)
		if err != nil {
			return nil, err
		}
		out, finish = encrypted, encrypted.Close
	}
	reader, writer := io.Pipe()
	produced := make(chan error, 1)
	go func() {
		err := produce(io.MultiWriter(out, writer))
		writer.CloseWithError(err)
		produced <- err
	}()
	a, err := Read(reader, io.Discard)
	if err != nil {
		err = fmt.Errorf("the new archive is damaged: %w", err)
	}
	reader.CloseWithError(err)
	// The producer's own failure is the cause of any other.
	if failure := <-produced; failure != nil {
		return nil, failure
	}
	if err != nil {
		return nil, err
	}
	return a, finish()
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
