package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"filippo.io/age"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/format"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
)

// ageStart is how an encrypted file begins.
const ageStart = "age-encryption.org/"

// File is an archive on this machine's disk.
type File struct {
	Path string
	// IdentityFile holds the age private key for one that is encrypted.
	IdentityFile string
}

// Verify reads all of it. Whatever is wrong with it is wrong input.
func (f File) Verify() (*Archive, error) {
	plain, err := f.Open()
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	a, err := Read(plain, io.Discard)
	if errors.Is(err, format.ErrNewer) {
		return nil, f.problem(err.Error(), "upgrade kubeadm-vsphere")
	} else if err != nil {
		return nil, f.damaged(err)
	}
	return a, nil
}

// Open returns the archive as [Read] takes it.
func (f File) Open() (io.ReadCloser, error) {
	// It is read more than once, which a pipe does not allow.
	if info, err := os.Stat(f.Path); err != nil || !info.Mode().IsRegular() {
		return nil, f.problem("does not exist, or is no regular file", "name a file that `kubeadm-vsphere backup` or the timer has written")
	}
	file, err := os.Open(f.Path)
	if err != nil {
		return nil, f.problem("cannot be read: "+err.Error(), "run this as a user who may read it")
	}
	plain, err := f.decrypt(bufio.NewReader(file))
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{plain, file}, nil
}

func (f File) decrypt(in *bufio.Reader) (io.Reader, error) {
	if start, _ := in.Peek(len(ageStart)); string(start) != ageStart {
		return in, nil
	}
	if f.IdentityFile == "" {
		return nil, f.problem("is encrypted", "pass --identity with the file that holds its age private key")
	}
	text, err := input.ReadFile(f.IdentityFile)
	if err != nil {
		return nil, err
	}
	identities, err := age.ParseIdentities(bytes.NewReader(text))
	if err != nil { // its words could quote a key
		return nil, diag.Problems{{File: f.IdentityFile, Message: "holds no age private key", Fix: "name the file that `age-keygen` wrote"}}
	}
	plain, err := age.Decrypt(in, identities...)
	if _, other := errors.AsType[*age.NoIdentityMatchError](err); other {
		return nil, f.problem("is encrypted to another key than those in "+f.IdentityFile, "pass the --identity of its recipient")
	} else if err != nil {
		return nil, f.damaged(err)
	}
	return plain, nil
}

func (f File) damaged(cause error) error {
	message := "is damaged, or no archive of kubeadm-vsphere: " + cause.Error()
	if errors.Is(cause, io.ErrUnexpectedEOF) || errors.Is(cause, io.EOF) {
		message = "is damaged: it is cut off"
	}
	return f.problem(message, "copy it again, or take another archive")
}

func (f File) problem(message, fix string) error {
	return diag.Problems{{File: f.Path, Message: message, Fix: fix}}
}

// CheckReplaceable refuses a path that has anything but an earlier archive that is not encrypted, or an empty file.
func (f File) CheckReplaceable() error {
	info, err := os.Lstat(f.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return f.problem(err.Error(), "name another file")
	}
	if !info.Mode().IsRegular() {
		return f.problem("exists and is no archive, so it is not replaced", "name another file")
	}
	if info.Size() == 0 {
		return nil
	}
	file, err := os.Open(f.Path)
	if err != nil {
		return f.problem("exists and cannot be read, so it is not replaced", "name another file")
	}
	defer file.Close()
	in := bufio.NewReader(file)
	if start, _ := in.Peek(len(ageStart)); string(start) == ageStart {
		return f.problem("exists and is encrypted, so nothing shows that it is an archive, and it is not replaced",
			"name another file, or delete this one")
	}
	if !beginsAsArchive(in) {
		return f.problem("exists and is no archive, so it is not replaced", "name another file")
	}
	return nil
}

func beginsAsArchive(in io.Reader) bool {
	unzipped, err := gzip.NewReader(in)
	if err != nil {
		return false
	}
	table, err := readContents(tar.NewReader(unzipped))
	return err == nil && slices.ContainsFunc(table.Files, func(file entry) bool { return file.Name == snapshotName })
}

// ParseRecipient reads an age public key. It gives nil for an empty text, and never shows what may be a private key.
func ParseRecipient(text string) (age.Recipient, error) {
	if text == "" {
		return nil, nil
	}
	recipients, err := age.ParseRecipients(strings.NewReader(text))
	if err != nil || len(recipients) != 1 {
		return nil, diag.Problems{{
			Field: "--recipient", Message: "is no age public key",
			Fix: "give the age1... that `age-keygen -y` prints, and never the private key",
		}}
	}
	return recipients[0], nil
}
