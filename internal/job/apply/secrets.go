package apply

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/watchconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/cloudconfig"
)

const (
	csiConfigKey = "csi-vsphere.conf"
	// restartAnnotation stays on a Secret from its change until its reader has been restarted.
	restartAnnotation = "kubeadm-vsphere.dev/restart-pending"
)

var (
	providerSecret = manifest.ID{Kind: "Secret", Namespace: addons.Namespace, Name: addons.ProviderSecret}
	csiSecret      = manifest.ID{Kind: "Secret", Namespace: addons.CSINamespace, Name: addons.CSISecret}
)

func (c *comparison) secretIDs() []manifest.ID {
	if c.cluster.CSI == nil {
		return []manifest.ID{providerSecret}
	}
	return []manifest.ID{providerSecret, csiSecret}
}

// liveSecret returns nil if there is none.
func (c *comparison) liveSecret(ctx context.Context, id manifest.ID) (*corev1.Secret, error) {
	live, err := c.client.CoreV1().Secrets(id.Namespace).Get(ctx, id.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("get %s: %w", id, err)
	}
	return live, nil
}

func (c *comparison) compareSecrets(ctx context.Context) (writes, restarts []Change, err error) {
	for _, id := range c.secretIDs() {
		live, err := c.liveSecret(ctx, id)
		if err != nil {
			return nil, nil, err
		}
		reader := c.readerOf(id)
		restart := reader != nil && live != nil && metav1.HasAnnotation(live.ObjectMeta, restartAnnotation)

		switch i := slices.IndexFunc(c.Secrets, func(s corev1.Secret) bool { return s.Namespace == id.Namespace && s.Name == id.Name }); {
		case i < 0 && live == nil && c.Addons != nil:
			return nil, nil, diag.Problems{{Message: "the addons need " + id.String() + ", which does not exist",
				Fix: "run `kubeadm-vsphere apply` with the addons' account in VSPHERE_USER and VSPHERE_PASSWORD, or with --secrets FILE"}}
		case i < 0:
		case live != nil && isBuiltIn(live) && maps.EqualFunc(live.Data, c.Secrets[i].Data, bytes.Equal):
			c.addToRecord(id)
		case live != nil && live.Immutable != nil && *live.Immutable:
			return nil, nil, diag.Problems{{Message: id.String() + " is immutable, so it cannot be updated",
				Fix: "keep a copy, delete it, and run this again"}}
		default:
			c.addToRecord(id)
			c.NewLogins, restart = true, reader != nil
			writes = append(writes, c.writeSecret(id, live, c.Secrets[i].DeepCopy(), restart))
		}
		if restart {
			restarts = append(restarts, c.restart(reader, id))
		}
	}
	// A built-in driver goes when the addons are applied.
	if driver := c.live.CSIController(); c.NewLogins && c.cluster.CSI == nil && driver != nil && (c.Addons == nil || !isBuiltIn(driver)) {
		c.note(checks.AddonNotOurs.As(bootstrap.SeverityWarning).Finding(driver.String(),
			"has its own copy of a login, which stays as it is because cluster.yaml has no csi",
			"if that account's password changes, update the driver's Secret too"))
	}
	return writes, restarts, nil
}

// readerOf returns the built-in workload that logs in with a Secret, or nil if it is not installed.
func (c *comparison) readerOf(secret manifest.ID) *kube.Workload {
	readers := map[manifest.ID]manifest.ID{providerSecret: provider, csiSecret: csiController}
	for _, workload := range c.live.Workloads() {
		if idOf(workload) == readers[secret] && isBuiltIn(&workload) {
			return &workload
		}
	}
	return nil
}

// writeSecret replaces the data whole: one stray key makes the cloud provider refuse them all.
func (c *comparison) writeSecret(id manifest.ID, live, wanted *corev1.Secret, restart bool) Change {
	secrets := c.client.CoreV1().Secrets(id.Namespace)
	step := Change{Action: Create, Subject: id.String(), Diff: secretDiff(id, nil, wanted.Data)}
	if live != nil {
		step.Action, step.Diff = Update, secretDiff(id, live.Data, wanted.Data)
		if c.LoginsOnly {
			c.checkLoginsOnly(id, live.Data, wanted.Data)
		}
		data := wanted.Data
		wanted = live.DeepCopy()
		wanted.Data = data
		metav1.SetMetaDataLabel(&wanted.ObjectMeta, managedBy, fieldManager)
		// kubectl's copy holds the old password.
		delete(wanted.Annotations, corev1.LastAppliedConfigAnnotation)
	}
	if restart {
		metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, restartAnnotation, "true")
	}
	step.do = func(ctx context.Context, _ *change.Gate) (err error) {
		if live == nil {
			_, err = secrets.Create(ctx, wanted, metav1.CreateOptions{FieldManager: fieldManager})
		} else {
			_, err = secrets.Update(ctx, wanted, metav1.UpdateOptions{FieldManager: fieldManager})
		}
		return err
	}
	return step
}

// checkLoginsOnly refuses a Secret that would no longer fit the rest of its addon.
func (c *comparison) checkLoginsOnly(id manifest.ID, before, after map[string][]byte) {
	refuse := func(message string) {
		c.note(checks.Drift.As(bootstrap.SeverityError).Finding(id.String(), message, "run apply without --secrets-only"))
	}
	if id == csiSecret {
		if was := csiSettings(before); was != nil && !maps.Equal(was, csiSettings(after)) {
			refuse("holds the CSI driver's whole configuration, and cluster.yaml changes more of it than the login")
		}
		return
	}
	is := loginsIn(id, after)
	for _, server := range slices.Sorted(maps.Keys(loginsIn(id, before))) {
		if _, kept := is[server]; !kept {
			refuse("would lose the login for " + server + ", which cluster.yaml does not name")
		}
	}
}

// restart deletes all of a workload's pods at once. A rolling restart would stop at the
// first dead node, and pods that keep trying the old password get the account locked.
func (c *comparison) restart(reader *kube.Workload, secret manifest.ID) Change {
	return Change{Action: Restart, Subject: reader.String(), do: func(ctx context.Context, _ *change.Gate) error {
		pods := metav1.ListOptions{LabelSelector: reader.Selector()}
		if err := c.client.CoreV1().Pods(reader.Namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, pods); err != nil {
			return err
		}
		return c.objects.removeAnnotation(ctx, secret, restartAnnotation)
	}}
}

// secretDiff shows the accounts and the CSI driver's settings, and of a password only that it changes.
func secretDiff(id manifest.ID, before, after map[string][]byte) string {
	was, is := loginsIn(id, before), loginsIn(id, after)
	users := func(logins map[string]bootstrap.Account) map[string]string {
		names := map[string]string{}
		for server, account := range logins {
			names[server] = account.User
		}
		return names
	}
	diff := valueDiff("user for ", users(was), users(is))
	for _, server := range slices.Sorted(maps.Keys(is)) {
		if old, had := was[server]; had && old.Password != is[server].Password {
			diff += "the password for " + server + " changes\n"
		}
	}
	if id == csiSecret && before != nil {
		diff += valueDiff("", csiSettings(before), csiSettings(after))
	}
	return diff
}

// loginsIn returns the accounts that can be read from a Secret, by vCenter.
func loginsIn(id manifest.ID, data map[string][]byte) map[string]bootstrap.Account {
	switch id {
	case providerSecret:
		logins, _ := cloudconfig.Accounts(data)
		return logins
	case fencingSecret:
		logins, _ := watchconfig.DecodeFencing(data)
		return logins
	}
	logins := map[string]bootstrap.Account{}
	if config, err := cloudconfig.Parse(cloudconfig.CSI, csiConfigKey, data[csiConfigKey]); err == nil {
		for _, vcenter := range config.VCenters {
			logins[vcenter.Server] = vcenter.Account
		}
	}
	return logins
}
