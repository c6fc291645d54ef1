package kube

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"
)

// reviewer stands in for an API server on which only the accounts of the namespace infra may change Nodes.
func reviewer(failure error) *Client {
	server := fake.NewSimpleClientset()
	server.PrependReactor("create", "subjectaccessreviews", func(action k8stesting.Action) (bool, runtime.Object, error) {
		review := action.(k8stesting.CreateAction).GetObject().(*authorizationv1.SubjectAccessReview)
		review.Status.Allowed = strings.HasPrefix(review.Spec.User, "system:serviceaccount:infra:")
		return true, review, failure
	})
	return &Client{Interface: server}
}

func TestLookalikesAreDroppedOrComeLast(t *testing.T) {
	var dump strings.Builder
	for namespace, phase := range map[string]string{"a-team": "Running", "infra": "Running", "kube-system": "Pending", "old": "Failed"} {
		fmt.Fprintf(&dump, "---\n{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: %s}, status: {phase: %s}, "+
			"spec: {containers: [{name: main, args: [--cloud-provider=vsphere]}]}}\n", namespace, phase)
	}
	const unknownLast = "[Pod kube-system/p Pod a-team/p Pod infra/p]"
	for name, c := range map[string]struct {
		client *Client
		want   string
	}{
		"an administrator":            {reviewer(nil), "[Pod infra/p Pod kube-system/p]"},
		"an account that may not ask": {reviewer(errors.New("forbidden")), unknownLast},
		"a dump":                      {nil, unknownLast},
	} {
		s, err := ParseDump("dump.yaml", []byte(dump.String()))
		if err != nil {
			t.Fatal(err)
		}
		s.client = c.client
		for range 2 { // the second call must change nothing
			if _, err := s.DropLookalikes(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		if got := fmt.Sprint(s.Providers()); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
