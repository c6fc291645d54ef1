package archive_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive/archivetest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writing(content []byte) func(io.Writer) error {
	return func(out io.Writer) error {
		_, err := out.Write(content)
		return err
	}
}

func newKey(t *testing.T) (age.Recipient, string) {
	key, err := age.GenerateX25519Identity()
	must(t, err)
	file := filepath.Join(t.TempDir(), "key.txt")
	must(t, os.WriteFile(file, []byte("# a comment\n"+key.String()+"\n"), 0o600))
	return key.Recipient(), file
}

func expectWrongInput(t *testing.T, file archive.File, says string) {
	t.Helper()
	if _, err := file.Verify(); !diag.IsInput(err) || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v, want wrong input that says %q", err, says)
	}
}

func TestASavedArchiveIsPrivateAndEveryCutOfItIsRefused(t *testing.T) {
	recipient, identity := newKey(t)
	for name, recipient := range map[string]age.Recipient{"plain": nil, "encrypted": recipient} {
		t.Run(name, func(t *testing.T) {
			original, file := archivetest.New(t), archive.File{Path: filepath.Join(t.TempDir(), "a"), IdentityFile: identity}
			saved, err := archive.Save(file.Path, recipient, writing(archivetest.Bytes(t, original)))
			must(t, err)
			if info, err := os.Stat(file.Path); err != nil || info.Mode() != 0o600 || info.Size() != saved.Size {
				t.Errorf("the file is %+v, %v", info, err)
			}
			read, err := file.Verify()
			must(t, err)
			if diff := cmp.Diff(original.Keys, read.Keys) + cmp.Diff(original.Origin, read.Origin); diff != "" || read.SnapshotSize != 25 {
				t.Errorf("the snapshot has %d bytes; (-want +got):\n%s", read.SnapshotSize, diff)
			}

			whole, err := os.ReadFile(file.Path)
			must(t, err)
			must(t, os.WriteFile(file.Path, append(whole, "more"...), 0o600))
			expectWrongInput(t, file, "is damaged")
			for length := len(whole) - 1; length >= 0; length-- {
				must(t, os.Truncate(file.Path, int64(length)))
				expectWrongInput(t, file, "is damaged")
			}
		})
	}
}

func TestAnEncryptedArchiveNeedsItsOwnKey(t *testing.T) {
	recipient, _ := newKey(t)
	_, other := newKey(t)
	path := filepath.Join(t.TempDir(), "a")
	_, err := archive.Save(path, recipient, writing(archivetest.Bytes(t, archivetest.New(t))))
	must(t, err)
	expectWrongInput(t, archive.File{Path: path}, "pass --identity")
	expectWrongInput(t, archive.File{Path: path, IdentityFile: other}, "another key")
	must(t, os.WriteFile(other, []byte("AGE-SECRET-KEY-1MISTYPED\n"), 0o600))
	if _, err := (archive.File{Path: path, IdentityFile: other}).Verify(); !diag.IsInput(err) || strings.Contains(err.Error(), "MISTYPED") {
		t.Errorf("got %v", err)
	}
}

// repacked has a text replaced in every name and content, in a tar and a gzip that are sound.
func repacked(t *testing.T, original []byte, old, replacement string) []byte {
	unzipped, err := gzip.NewReader(bytes.NewReader(original))
	must(t, err)
	var file bytes.Buffer
	zipped := gzip.NewWriter(&file)
	in, out := tar.NewReader(unzipped), tar.NewWriter(zipped)
	for header, err := in.Next(); err == nil; header, err = in.Next() {
		content, err := io.ReadAll(in)
		must(t, err)
		content = bytes.ReplaceAll(content, []byte(old), []byte(replacement))
		must(t, out.WriteHeader(&tar.Header{Name: strings.ReplaceAll(header.Name, old, replacement), Size: int64(len(content))}))
		must(t, writing(content)(out))
	}
	must(t, errors.Join(out.Close(), zipped.Close()))
	return file.Bytes()
}

func TestWhatIsWrongInsideASoundFileIsRefused(t *testing.T) {
	original, file := archivetest.Bytes(t, archivetest.New(t)), archive.File{Path: filepath.Join(t.TempDir(), "a")}
	for _, c := range []struct{ old, replacement, says string }{
		{"stand-in for", "STAND-IN for", "does not match its digest"},
		{`"version": 1`, `"version": 2`, "has format 2"},
		{"pki/sa.pub", "pki/../../sa.pub", "no archive holds such a file"},
		{"archive.json", "other.json", "does not begin with"},
		{"pki/ca.crt", "pki/cb.crt", "no certificate authority"},
		{`"node":`, `"encryptionConfig": "/etc/keys", "node":`, "lacks the encryption keys"},
		{`"size": 11`, `"size": 110000000`, "too large"},
	} {
		must(t, os.WriteFile(file.Path, repacked(t, original, c.old, c.replacement), 0o600))
		expectWrongInput(t, file, c.says)
	}
}

func TestAFailedSaveLeavesTheEarlierArchive(t *testing.T) {
	a := archivetest.New(t)
	whole := archivetest.Bytes(t, a)
	delete(a.Keys, host.CACertificate)
	for says, produce := range map[string]func(io.Writer) error{
		"is damaged":               writing(whole[:len(whole)-1]),
		"no certificate authority": writing(archivetest.Bytes(t, a)),
		"the connection": func(out io.Writer) error {
			return errors.Join(writing(whole)(out), errors.New("the connection was lost"))
		},
	} {
		path := filepath.Join(t.TempDir(), "a")
		must(t, os.WriteFile(path, []byte("earlier"), 0o600))
		_, err := archive.Save(path, nil, produce)
		content, _ := os.ReadFile(path)
		left, _ := os.ReadDir(filepath.Dir(path))
		if err == nil || !strings.Contains(err.Error(), says) || string(content) != "earlier" || len(left) != 1 {
			t.Errorf("%s: got %v, the content %q and the files %v", says, err, content, left)
		}
	}
}

func TestOnlyAnArchiveIsReplaced(t *testing.T) {
	file := archive.File{Path: filepath.Join(t.TempDir(), "a")}
	must(t, file.CheckReplaceable())
	earlier := string(archivetest.Bytes(t, archivetest.New(t)))
	foreign := string(repacked(t, []byte(earlier), "archive.json", "other.json"))
	for content, replaceable := range map[string]bool{
		"": true, earlier: true, "name: prod\n": false, foreign: false, "age-encryption.org/v1\n": false,
	} {
		must(t, os.WriteFile(file.Path, []byte(content), 0o600))
		if err := file.CheckReplaceable(); (err == nil) != replaceable {
			t.Errorf("%.20q: got %v", content, err)
		}
	}
}
