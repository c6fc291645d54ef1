package phases

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/bundle"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// PrintRun is one run of a workflow that makes its Result from cluster.yaml, and calls neither vCenter nor a cluster.
type PrintRun[T any] struct {
	Options

	// The run fills in the rest.

	Result   *T
	Findings bootstrap.Findings

	frame
}

func printWorkflow[T any](
	name, summary string, build func(context.Context, *run.Context, *bootstrap.Cluster) (*T, error),
) Workflow[*PrintRun[T]] {
	return Workflow[*PrintRun[T]]{{Name: name, Summary: summary, Required: true, Run: func(ctx context.Context, r *PrintRun[T]) error {
		cluster, err := r.start(r.Options, &r.Findings).Config()
		if err == nil {
			r.Result, err = build(ctx, r.rc, cluster)
		}
		return err
	}}}
}

// ImagesResult lists the images of kubeadm, the addons and the user's manifests.
type ImagesResult struct {
	Images []addons.Image `json:"images"`
}

// Images lists every image, with the name that a mirror must give it.
func Images() Workflow[*PrintRun[ImagesResult]] {
	return printWorkflow("images", "List the images", listImages)
}

func listImages(ctx context.Context, rc *run.Context, cluster *bootstrap.Cluster) (*ImagesResult, error) {
	list := bundle.Images
	if named := rc.NamedBundle(); named != nil {
		list = named.Images
	}
	images, findings, err := list(ctx, cluster)
	if err != nil {
		return nil, err
	}
	return &ImagesResult{Images: images}, rc.Note(findings...)
}

// SecretsResult is a List that kubectl can apply. It holds passwords.
type SecretsResult struct {
	metav1.TypeMeta
	Items []corev1.Secret `json:"items"`
}

// Secrets makes the Secrets that hold the addons' vCenter login.
func Secrets() Workflow[*PrintRun[SecretsResult]] {
	return printWorkflow("secrets", "Make the Secrets", makeSecrets)
}

func makeSecrets(_ context.Context, rc *run.Context, cluster *bootstrap.Cluster) (*SecretsResult, error) {
	accounts, err := rc.Accounts.Addons(cluster)
	if err != nil {
		return nil, err
	}
	secrets, err := addonSecrets(rc, cluster, accounts)
	if err != nil {
		return nil, err
	}
	return &SecretsResult{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, Items: secrets}, nil
}

// RolesResult holds a shell script of govc commands.
type RolesResult struct {
	Script string `json:"script"`
}

// Roles works out the least vCenter roles that the cluster needs.
func Roles() Workflow[*PrintRun[RolesResult]] {
	return printWorkflow("roles", "Write the roles as govc commands", listRoles)
}

func listRoles(_ context.Context, _ *run.Context, cluster *bootstrap.Cluster) (*RolesResult, error) {
	return &RolesResult{Script: vcenter.RoleCommands(cluster)}, nil
}
