package kustomize

import (
	"errors"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

// Location is a field of cluster.yaml.
type Location struct {
	File  string
	Line  int
	Field string
}

// Place finds a field path such as patches[0] in cluster.yaml.
func Place(cluster *bootstrap.Cluster, field string) Location {
	return Location{File: cluster.Source.File, Line: cluster.Source.Line(field), Field: field}
}

// With returns a problem at the location.
func (l Location) With(message, fix string) diag.Problem {
	return diag.Problem{File: l.File, Line: l.Line, Field: l.Field, Message: message, Fix: fix}
}

// AsProblems returns the problems of an error of this package.
func AsProblems(err error) diag.Problems {
	if problems, ok := errors.AsType[diag.Problems](err); ok {
		return problems
	}
	return diag.Problems{{Message: err.Error()}}
}
