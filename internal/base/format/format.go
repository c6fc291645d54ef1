// Package format judges the version of everything that this tool stores.
package format

import (
	"errors"
	"fmt"
	"strconv"
)

// Annotation holds the version of an API object whose data has no place for one.
const Annotation = "kubeadm-vsphere.dev/format"

var (
	// ErrNewer is in the error for what a later release wrote.
	ErrNewer = errors.New("use the release that wrote it, or a later one")
	// ErrNoVersion is in the error for what has no version, and so is damaged or not this tool's.
	ErrNoVersion = errors.New("it has no version")
)

// Check accepts every version from 1 to newest, which is the one that this release writes. what names the stored thing.
func Check(what string, found, newest int) error {
	switch {
	case found < 1:
		return fmt.Errorf("%s is damaged: %w", what, ErrNoVersion)
	case found > newest:
		return fmt.Errorf("%s has format %d, and this kubeadm-vsphere reads up to %d: %w", what, found, newest, ErrNewer)
	}
	return nil
}

// CheckText is [Check] for a version that is stored as text.
func CheckText(what, found string, newest int) error {
	version, _ := strconv.Atoi(found) // what is no number is no version
	return Check(what, version, newest)
}
