package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/cloudconfig"
)

// addon is the cloud provider or the CSI controller, with its configuration.
type addon struct {
	*kube.Addon
	reader cloudconfig.Reader
	file   kube.File
	// config is nil if the file could not be read.
	config *cloudconfig.Config
	// broken means that a finding already says why it cannot work.
	broken bool
}

// readAddons finds the addons and reads their files.
func (d *diagnosis) readAddons(ctx context.Context) error {
	if _, err := d.objects.DropLookalikes(ctx); err != nil {
		return err
	}
	d.provider = d.readAddon(d.objects.Provider(), cloudconfig.Provider)
	d.csi = d.readAddon(d.objects.CSIController(), cloudconfig.CSI)
	d.effective = d.effectiveCluster()
	for _, server := range d.provider.vcenters() {
		if err := d.objects.Fetch(ctx, kube.Secrets, server.SecretNamespace, server.SecretName); err != nil {
			return err
		}
	}
	return nil
}

func (d *diagnosis) readAddon(found *kube.Addon, reader cloudconfig.Reader) *addon {
	if found == nil {
		return nil
	}
	a := &addon{Addon: found, reader: reader}
	var err error
	if a.file, err = d.objects.Config(found); errors.Is(err, kube.ErrNotFound) {
		d.reportBroken(a, checks.AddonConfigInvalid.Finding(a.subject(),
			fmt.Sprintf("%s cannot start without its configuration: %v", reader, err),
			d.applyFix("create it")))
		return a
	} else if err != nil {
		d.notChecked(a.subject(), err, fmt.Sprintf("the login, trust and settings of %s", reader))
		return a
	}
	config, err := cloudconfig.Parse(reader, a.file.String(), a.file.Data)
	if err != nil {
		d.reportBroken(a, checks.AddonConfigInvalid.Finding(a.fileSubject(),
			fmt.Sprintf("%s cannot read its configuration: %v", reader, err),
			d.applyFix("correct the file")))
		return a
	}
	a.config = config
	for _, ignored := range config.Ignored {
		fix := cmp.Or(ignored.Fix, "remove it")
		if ignored.Meant != "" {
			fix = "if it should apply, write it as " + ignored.Meant
		}
		d.add(checks.KeyNotInEffect.Finding(ignored.String(),
			fmt.Sprintf("line %d of %s has no effect: %s", ignored.Line, a.file, ignored.Why),
			fix))
	}
	return a
}

// reportBroken adds a finding that says why an addon cannot work.
func (d *diagnosis) reportBroken(a *addon, finding bootstrap.Finding) {
	a.broken = true
	d.add(finding)
}

func (a *addon) subject() string { return a.Namespace + "/" + a.Name }

func (a *addon) fileSubject() string { return a.file.Namespace + "/" + a.file.Name }

func (a *addon) configured() bool { return a != nil && a.config != nil }

// looksUpOnce reports whether the cloud provider is one that never looks again for the VM of a Ready Node with a provider ID.
func (a *addon) looksUpOnce() bool {
	if a == nil {
		return false
	}
	release, err := version.ParseGeneric(a.Tag())
	return err == nil && release.AtLeast(version.MajorMinor(1, 35))
}

// restartCommand deletes all pods at once, since a rolling restart stops at a dead node.
func (a *addon) restartCommand() string {
	if a.Kind == kube.Pods {
		return fmt.Sprintf("`crictl stop` on its container, on the node of pod %s", a.subject())
	}
	return fmt.Sprintf("`kubectl -n %s delete pods -l '%s'`", a.Namespace, a.Selector())
}

func (a *addon) vcenters() []cloudconfig.VCenter {
	if !a.configured() {
		return nil
	}
	return a.config.VCenters
}

// entry returns the addon's settings for a vCenter.
func (a *addon) entry(server string) (cloudconfig.VCenter, bool) {
	for _, entry := range a.vcenters() {
		if strings.EqualFold(entry.Server, server) {
			return entry, true
		}
	}
	return cloudconfig.VCenter{}, false
}

// alias returns the address that the pod's own hosts file has for a name.
func (a *addon) alias(name string) (address netip.Addr) {
	if i := slices.IndexFunc(a.Pod.HostAliases, func(alias corev1.HostAlias) bool {
		return slices.ContainsFunc(alias.Hostnames, func(host string) bool { return strings.EqualFold(host, name) })
	}); i >= 0 {
		address, _ = netip.ParseAddr(a.Pod.HostAliases[i].IP)
	}
	return address
}

func (d *diagnosis) addons() []*addon {
	return slices.DeleteFunc([]*addon{d.provider, d.csi}, func(a *addon) bool { return a == nil })
}

func (d *diagnosis) effectiveCluster() *bootstrap.Cluster {
	cluster := *cmp.Or(d.declared, &bootstrap.Cluster{})
	if d.provider.configured() {
		cluster.Zones = nil
		if zones := d.provider.config.Zones; zones.RegionCategory != "" && zones.ZoneCategory != "" {
			cluster.Zones = &zones
		}
	}
	if d.csi == nil {
		return &cluster
	}
	csi := *cmp.Or(cluster.CSI, &bootstrap.CSI{Topology: &bootstrap.CSITopology{Disabled: true}})
	if config := d.csi.config; config != nil {
		categories := config.TopologyCategories
		if zones := config.Zones; len(categories) == 0 && zones.RegionCategory != "" && zones.ZoneCategory != "" {
			categories = []string{zones.RegionCategory, zones.ZoneCategory}
		}
		csi.Topology = &bootstrap.CSITopology{Categories: categories, Disabled: len(categories) == 0}
	}
	cluster.CSI = &csi
	return &cluster
}

// login is one copy of an account that an addon holds.
type login struct {
	bootstrap.Account
	// kind and subject name the object that holds it.
	kind    kube.Kind
	subject string
}

func (l login) String() string { return fmt.Sprintf("%s %s", l.kind, l.subject) }

// logins returns an addon's copies for a vCenter in the order in which it tries them, and whether those are all.
func (d *diagnosis) logins(a *addon, entry cloudconfig.VCenter) (copies []login, complete bool) {
	if entry.Account.User != "" && entry.Account.Password != "" {
		copies = append(copies, login{entry.Account, a.file.Kind, a.fileSubject()})
	}
	secret, err := d.secretOf(a, entry)
	switch {
	case errors.Is(err, kube.ErrNotFound) && len(copies) == 0:
		d.reportBroken(a, checks.CredentialsRejected.Finding(entry.SecretNamespace+"/"+entry.SecretName,
			fmt.Sprintf("%s has no login for vCenter %s: %v", a.reader, entry.Server, err),
			d.applyFix("create the Secret")))
		return nil, true
	case err == nil && secret == nil && len(copies) == 0:
		err = fmt.Errorf("%s names no login for vCenter %s", a.file, entry.Server)
	case errors.Is(err, kube.ErrNotFound), err == nil && secret == nil:
		return copies, true
	}
	if err != nil {
		d.notChecked(a.subject(), err, fmt.Sprintf("the login of %s", a.reader))
		return copies, false
	}

	held := login{kind: kube.Secrets, subject: secret.Namespace + "/" + secret.Name}
	accounts, err := cloudconfig.Accounts(secret.Data)
	held.Account = accounts[entry.Server]
	if err == nil && held.User == "" {
		err = fmt.Errorf("it has no key %s.username, which must spell the server as %s does", entry.Server, a.file)
	}
	if err == nil {
		return append(copies, held), true
	}
	if len(copies) == 0 {
		d.reportBroken(a, checks.CredentialsRejected.Finding(held.subject,
			fmt.Sprintf("%s cannot take a login from %s: %v", a.reader, held, err),
			d.applyFix("correct the Secret's keys")))
	}
	return copies, true
}

// secretOf returns the Secret from which the cloud provider takes a login, or nil if it uses none.
func (d *diagnosis) secretOf(a *addon, entry cloudconfig.VCenter) (*corev1.Secret, error) {
	if a.reader != cloudconfig.Provider {
		return nil, nil
	}
	mounted, err := d.objects.MountedSecret(a.Addon, cmp.Or(a.config.SecretsDirectory, "/etc/cloud/secrets"))
	switch {
	case !errors.Is(err, kube.ErrNotFound):
		return mounted, err
	case entry.SecretName != "" && entry.SecretNamespace != "":
		return d.objects.Secret(entry.SecretNamespace, entry.SecretName)
	}
	return nil, nil
}
