package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/cloudconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/credentials"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// checkTrust compares each addon's trust with the certificate. Without a cluster.yaml, the addons'
// logins are sent under the strictest trust that fits, and not at all if none does.
func (v *vcenterProbe) checkTrust(ctx context.Context) error {
	var certificate bootstrap.Certificate
	for _, a := range v.addons() {
		entry, ok := a.entry(v.server.Server)
		if !ok {
			continue
		}
		var err error
		if certificate.SHA256 == "" {
			if certificate, err = vcenter.Certificate(ctx, v.server); err != nil {
				return err
			}
		}
		fits, err := v.trusts(ctx, a, entry, certificate)
		switch {
		case err != nil:
			return err
		case v.declared != nil || !fits:
		case entry.Insecure:
			v.server.Insecure = true
		default:
			v.server.Thumbprint = certificate.SHA256
		}
	}
	return nil
}

// trusts reports whether an addon's configuration is known to accept the certificate.
func (v *vcenterProbe) trusts(ctx context.Context, a *addon, entry cloudconfig.VCenter, certificate bootstrap.Certificate) (bool, error) {
	if entry.Insecure {
		if v.declared == nil || !v.server.Insecure {
			v.add(checks.TLSInsecure.Finding(a.fileSubject(),
				fmt.Sprintf("%s does not verify the certificate of vCenter %s, so whoever is on the path can read the password",
					a.reader, entry.Server),
				v.applyFix("set the thumbprint "+certificate.SHA256+", or a CA file, in its place")))
		}
		return true, nil
	}
	if a.reader == cloudconfig.CSI && entry.CAFile != "" {
		entry.Thumbprint = "" // the driver then drops it
	}
	// The addons fall back to a thumbprint only for an unknown authority or a wrong name.
	if v.now.After(certificate.NotAfter) {
		v.reportBroken(a, checks.TrustStale.Finding(a.fileSubject(),
			fmt.Sprintf("%s cannot connect to vCenter %s: its certificate expired on %s, which no thumbprint or CA file makes up for",
				a.reader, entry.Server, certificate.NotAfter.Format(time.DateOnly)),
			v.applyFix("renew the certificate in vCenter, then set its thumbprint or its authority's CA file")))
		return entry.Thumbprint == certificate.SHA1 || entry.Thumbprint == certificate.SHA256, nil
	}
	// The addons compare thumbprints letter for letter.
	if entry.Thumbprint == certificate.SHA1 || entry.Thumbprint == certificate.SHA256 && a.comparesSHA256() {
		return true, nil
	}

	var authorities kube.File
	var err error
	if entry.CAFile != "" {
		authorities, err = v.objects.File(a.Addon, entry.CAFile)
	} else if hasOwnRoots(a) {
		err = fmt.Errorf("%s has authorities of its own", a)
	}
	if err != nil && !errors.Is(err, kube.ErrNotFound) {
		v.notChecked(a.subject(), err, fmt.Sprintf("whether %s trusts vCenter %s", a.reader, entry.Server))
		return false, nil
	}
	if err == nil {
		server := bootstrap.VCenter{Server: v.server.Server, Port: v.server.Port, Address: v.server.Address, CAFile: entry.CAFile}
		var verified bootstrap.Certificate
		if verified, err = vcenter.Verify(ctx, server, authorities.Data); err == nil {
			return verified.SHA256 == certificate.SHA256, nil
		}
		if untrusted, ok := errors.AsType[*vcenter.UntrustedError](err); ok {
			err = untrusted.Reason
		} else if diag.IsInput(err) {
			err = errors.New("it holds no certificate")
		} else {
			return false, err
		}
	}
	if entry.Thumbprint == certificate.SHA256 {
		v.reportBroken(a, checks.TrustStale.Finding(a.fileSubject(),
			fmt.Sprintf("%s cannot connect to vCenter %s: its SHA-256 thumbprint is the right one, but %s compares only SHA-1",
				a.reader, entry.Server, a.Tag()),
			v.applyFix("upgrade it, or set a CA file or the SHA-1 thumbprint "+certificate.SHA1)))
		return true, nil
	}
	v.reportBroken(a, checks.TrustStale.Finding(a.fileSubject(),
		fmt.Sprintf("%s cannot connect to vCenter %s: %s; the certificate's thumbprint is %s",
			a.reader, entry.Server, whyUntrusted(entry, certificate, err), certificate.SHA256),
		v.applyFix("compare that with the certificate that the vSphere Client shows, then set that thumbprint or its authority's CA file")))
	return false, nil
}

// comparesSHA256 reports whether the addon accepts a SHA-256 thumbprint. An image with an unknown tag is assumed to.
func (a *addon) comparesSHA256() bool {
	first := map[cloudconfig.Reader]string{cloudconfig.Provider: "1.29.2", cloudconfig.CSI: "3.3.0"}[a.reader]
	release, err := version.ParseSemantic(a.Tag())
	return err != nil || release.PreRelease() != "" || release.BuildMetadata() != "" || release.AtLeast(version.MustParseSemantic(first))
}

func whyUntrusted(entry cloudconfig.VCenter, certificate bootstrap.Certificate, reason error) string {
	switch parsed, _ := bootstrap.ParseThumbprint(entry.Thumbprint); {
	case entry.CAFile != "":
		return fmt.Sprintf("its CA file %s does not fit (%v)", entry.CAFile, reason)
	case parsed == certificate.SHA256 || parsed == certificate.SHA1:
		return "its thumbprint is the right one, but must be written in upper case with colons"
	case parsed != "":
		return "it holds the thumbprint " + parsed + ", which is another certificate's"
	case entry.Thumbprint != "":
		return "its thumbprint is no SHA-256 or SHA-1 digest"
	}
	return "it has neither a thumbprint nor a CA file, and no public authority has signed the certificate"
}

func hasOwnRoots(a *addon) bool {
	return slices.ContainsFunc(a.Container.Env, func(variable corev1.EnvVar) bool { return strings.HasPrefix(variable.Name, "SSL_CERT_") }) ||
		slices.ContainsFunc(a.Container.VolumeMounts, func(mount corev1.VolumeMount) bool {
			return strings.HasPrefix(mount.MountPath, "/etc/ssl") || strings.HasPrefix(mount.MountPath, "/etc/pki")
		})
}

// checkLogins tries every copy of a login that the addons hold, and then names the stale ones.
func (v *vcenterProbe) checkLogins(ctx context.Context) error {
	type held struct {
		login
		holder  *addon
		outcome error
	}
	var all []held
	// mayWork holds the addons with a copy that works or could not be read.
	mayWork := map[*addon]bool{}
	var working []string
	for _, a := range v.addons() {
		entry, ok := a.entry(v.server.Server)
		if !ok {
			continue
		}
		if v.declared == nil && v.server.Insecure && v.server.Thumbprint == "" && !entry.Insecure {
			v.notChecked(a.subject(), fmt.Errorf("nothing vouches for the certificate of vCenter %s", entry.Server),
				fmt.Sprintf("the login of %s", a.reader))
			continue
		}
		copies, complete := v.logins(a, entry)
		mayWork[a] = !complete
		for _, one := range copies {
			outcome := v.login(ctx, credentials.Login{Server: v.server, Authorities: v.authorities, Account: one.Account})
			if outcome != nil && !vcenter.IsRejected(outcome) {
				return outcome
			}
			all = append(all, held{one, a, outcome})
			if outcome == nil {
				mayWork[a], working = true, append(working, one.String())
			}
			if outcome == nil && a == v.csi {
				v.csiAccount = one.Account
			}
		}
	}

	for _, one := range all {
		rejected, ok := errors.AsType[*vcenter.RejectedError](one.outcome)
		if !ok {
			continue
		}
		message := fmt.Sprintf("%s holds a password for %s that vCenter %s does not accept, and each try of %s brings a lockout nearer",
			one, one.User, v.server.Server, one.holder.reader)
		fix := v.applyFix("put the present password there, and unlock the account if need be")
		if len(working) > 0 {
			message += "; the copy in " + strings.Join(working, " and ") + " works"
		}
		if rejected.NoRole {
			message = fmt.Sprintf("%s holds the login of %s, to whom vCenter %s gives no role", one, one.User, v.server.Server)
			fix = rejected.Fix()
		}
		if mayWork[one.holder] {
			v.add(warning(checks.CredentialsRejected).Finding(one.subject, message, fix))
		} else {
			v.reportBroken(one.holder, checks.CredentialsRejected.Finding(one.subject, message, fix))
		}
	}
	return nil
}
