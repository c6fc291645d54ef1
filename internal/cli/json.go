package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
)

// envelope holds the fields that every command's object has beside those of its result.
type envelope struct {
	Findings bootstrap.Findings `json:"findings"`
	// Pending is there in a dry run, and Error on exit status 2 or 3.
	Pending *bool        `json:"pending,omitempty"`
	Error   *errorObject `json:"error,omitempty"`
}

type errorObject struct {
	Message  string        `json:"message"`
	Fix      string        `json:"fix"`
	Problems diag.Problems `json:"problems,omitempty"`
}

func newErrorObject(err error) *errorObject {
	object := &errorObject{Message: err.Error(), Fix: diag.Fix(err)}
	if problems, ok := errors.AsType[diag.Problems](err); ok {
		bare := slices.Clone(problems)
		for i := range bare {
			object.Fix, bare[i].Fix = cmp.Or(object.Fix, bare[i].Fix), ""
		}
		if _, alone := err.(diag.Problems); alone { //nolint:errorlint // wrapped ones come with their own context
			object.Message = bare.Error()
		}
		if slices.ContainsFunc(problems, func(p diag.Problem) bool { return p.File != "" || p.Field != "" }) {
			object.Problems = problems
		}
	}
	object.Fix = cmp.Or(object.Fix, "remove the cause that the message names, and run the command again")
	return object
}

// printObject prints the one object of -o json or yaml. result may be nil.
func printObject[Result any](a *app, findings bootstrap.Findings, result *Result, failure error) error {
	common := envelope{Findings: bySeverity(findings)}
	if a.format.dryRun {
		common.Pending = &a.pending
	}
	if failure != nil && refusalOf(failure) == nil {
		common.Error = newErrorObject(failure)
	}
	fields := map[string]json.RawMessage{}
	if result != nil {
		if err := addFields(fields, result); err != nil {
			return err
		}
	}
	if err := addFields(fields, &common); err != nil {
		return err
	}
	text, err := json.MarshalIndent(fields, "", "  ")
	if err == nil && a.format.output == "yaml" {
		text, err = yamlText(text)
	} else {
		// JSON leaves some control characters as they are. Clean's escapes are JSON's too.
		text = []byte(term.Clean(string(text)) + "\n")
	}
	if err == nil {
		_, err = a.Out.Write(text)
	}
	return err
}

func addFields[T any](fields map[string]json.RawMessage, object *T) error {
	encoded, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded, &fields)
}

func yamlText(object []byte) ([]byte, error) {
	root, err := toyaml.Tree(object)
	if err != nil {
		return nil, err
	}
	return toyaml.Display(root)
}
