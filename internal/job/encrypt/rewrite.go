package encrypt

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// writers is how many Secrets are written at a time.
const writers = 8

// Rewrite has the API servers store every Secret with the newest key, and sees in etcd that they have. It returns how many needed that.
func (c *ControlPlane) Rewrite(ctx context.Context) (count int, _ error) {
	if err := c.checkAllWriteWithNewest(ctx); err != nil {
		return 0, err
	}
	c.Changed = c.Host.Gate.DryRun
	err := c.Host.Gate.Do("write every Secret with "+string(c.Keys[0].Name), func() error {
		stale, err := c.staleSecrets(ctx)
		if err != nil || len(stale) == 0 {
			return err
		}
		c.Progress.Printf("Writing %s again", term.Count(len(stale), "Secret"))
		count, c.Changed = len(stale), true
		refused := c.touch(ctx, stale)
		if stale, err = c.staleSecrets(ctx); err != nil || len(stale) == 0 {
			return err
		}
		return diag.WithFix(errors.Join(fmt.Errorf("etcd still has %s", describeSecrets(stale)), refused),
			"the older key stays until all are written; let the write pass any admission webhook or policy, or delete them, and run this again")
	})
	return count, err
}

// touch sends each Secret an empty patch, on which an API server stores it again if its key is not the first.
// It goes on past a failure, and returns one.
func (c *ControlPlane) touch(ctx context.Context, secrets []storedSecret) error {
	var group errgroup.Group
	group.SetLimit(writers)
	for _, secret := range secrets {
		group.Go(func() error {
			_, err := c.Client.CoreV1().Secrets(secret.Namespace).Patch(ctx, secret.Name, types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
			return kube.IgnoreNotFound(err)
		})
	}
	return group.Wait()
}

// staleSecrets lists those that etcd does not have with the first key.
func (c *ControlPlane) staleSecrets(ctx context.Context) ([]storedSecret, error) {
	all, err := c.stored(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the Secrets in etcd: %w", err)
	}
	return lists.Filter(all, func(s storedSecret) bool { return s.key != c.Keys[0].Name }), nil
}

func describeSecrets(secrets []storedSecret) string {
	const most = 5
	shown := lists.Map(secrets[:min(most, len(secrets))], func(s storedSecret) string { return fmt.Sprintf("%s with %s", s, s.key) })
	if len(secrets) > most {
		shown = append(shown, "more")
	}
	return fmt.Sprintf("%s (%s)", term.Count(len(secrets), "Secret"), term.List(shown))
}
