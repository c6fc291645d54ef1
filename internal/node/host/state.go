package host

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
)

// State is a versioned JSON file in StateDir.
type State[T any] struct {
	// Name is the file's name, such as node.json.
	Name string
	// Version is the format that this program writes, and the newest that it reads.
	Version int
}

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
	err = json.Unmarshal(data, &file)
	switch {
	case err == nil && file.Version > s.Version:
		return state, false, fmt.Errorf("%s has format %d, and this kubeadm-vsphere reads up to %d: use the release that wrote it, or a later one", s.Path(), file.Version, s.Version)
	case err == nil && file.Version < 1:
		err = errors.New("it has no version")
	case err == nil:
		err = json.Unmarshal(file.State, &state)
	}
	if err != nil {
		return state, false, fmt.Errorf("%s is damaged (%w): restore it, or move it away", s.Path(), err)
	}
	return state, true, nil
}

// Write replaces the state atomically. Only root may read it.
func (s State[T]) Write(h *Host, state T) error {
	data, err := json.MarshalIndent(stateFile[T]{Version: s.Version, State: state}, "", "  ")
	if err != nil {
		return err
	}
	return h.WriteFile(s.Path(), append(data, '\n'), 0o600)
}

// Remove removes the state.
func (s State[T]) Remove(h *Host) error { return h.Remove(s.Path()) }
