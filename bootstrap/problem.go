package bootstrap

import "github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"

// Problem is one mistake in a file, flag or argument. Its fields are:
//
//	File    string // empty if it is in no file
//	Line    int    // 0 if it is not known
//	Field   string // a path such as pools[0].name, or a flag; "path" in JSON
//	Message string
//	Fix     string
type Problem = diag.Problem

// Problems is a slice of [Problem], and the error for wrong input, such as that of [Load].
// Use [errors.As] to tell it from a failure.
type Problems = diag.Problems
