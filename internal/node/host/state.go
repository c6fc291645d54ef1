package host

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/format"
)

// State is a versioned JSON file in StateDir.
type State[T any] struct {
	// Name is the file's name, such as node.json.
	Name string
	// Version is the format that this program writes, and the newest that it reads.
	Version int
}

// BundleFiles lists the files in NodeDir that came from a bundle. Every other one is somebody else's.
var BundleFiles = State[[]string]{Name: "files.json", Version: 1}

type stateFile[T any] struct {
	Version int `json:"version"`
	State   T   `json:"state"`
}

// Path is the file's path on the node.
func (s State[T]) Path() string { return StateDir + "/" + s.Name }

// Read returns the state, and whether there is any.
func (s State[T]) Read(h *Host) (state T, found bool, err error) {
	data, err := h.ReadFile(s.Path())
	if errors.Is(err, fs.ErrNotExist) {
		return state, false, nil
	}
	if err != nil {
		return state, false, err
	}
	var file stateFile[json.RawMessage]
	decodeErr := json.Unmarshal(data, &file)
	err = format.Check(s.Path(), file.Version, s.Version)
	if errors.Is(err, format.ErrNewer) {
		return state, false, err
	}
	if decodeErr == nil && err == nil {
		decodeErr = json.Unmarshal(file.State, &state)
	}
	if decodeErr != nil {
		err = fmt.Errorf("%s is damaged (%w)", s.Path(), decodeErr)
	}
	return state, err == nil, diag.WithFix(err, "restore it, or move it away")
}

// Write replaces the state atomically. Only root may read it.
func (s State[T]) Write(h *Host, state T) error {
	data, err := s.Encode(state)
	if err != nil {
		return err
	}
	return h.WriteFile(s.Path(), data, 0o600)
}

// Encode returns the file's content.
func (s State[T]) Encode(state T) ([]byte, error) {
	data, err := json.MarshalIndent(stateFile[T]{Version: s.Version, State: state}, "", "  ")
	return append(data, '\n'), err
}

// Remove removes the state.
func (s State[T]) Remove(h *Host) error { return h.Remove(s.Path()) }
