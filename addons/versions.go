package addons

import (
	"fmt"
	"path"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

const (
	providerImage = "registry.k8s.io/cloud-pv-vsphere/cloud-provider-vsphere"
	driverImage   = "registry.k8s.io/csi-vsphere/driver"
	syncerImage   = "registry.k8s.io/csi-vsphere/syncer"
	sidecarImages = "registry.k8s.io/sig-storage/"
	kubeVIPImage  = "ghcr.io/kube-vip/kube-vip"

	flannelImage       = "ghcr.io/flannel-io/flannel"
	flannelPluginImage = "ghcr.io/flannel-io/flannel-cni-plugin"

	kubeVIPRelease       = "v1.2.3"
	flannelRelease       = "v0.28.9"
	flannelPluginRelease = "v1.9.1-flannel3"
)

// providerReleases holds the cloud provider's release for each Kubernetes minor.
var providerReleases = map[int]string{
	29: "v1.29.0", // its later releases have no image
	30: "v1.30.2",
	31: "v1.31.1",
	32: "v1.32.3",
	33: "v1.33.1",
	34: "v1.34.0",
	35: "v1.35.1",
	36: "v1.36.0",
	37: "v1.37.0",
}

// csiRelease is a release of the CSI driver, with the sidecars that it was published with.
type csiRelease struct {
	driver, provisioner, attacher, resizer, snapshotter, registrar, livenessProbe string
	// feature is a key of the feature states that only this release knows.
	feature string
	// volumeLimitInEnv is set where the node plugin has no limit of its own.
	volumeLimitInEnv bool
}

var csi37 = csiRelease{"v3.7.3", "v4.0.1", "v4.9.0", "v1.12.0", "v8.2.0", "v2.13.0", "v2.15.0", "high-pv-node-density", false}

// csiReleases holds the newest CSI driver that supports each Kubernetes minor.
var csiReleases = map[int]csiRelease{
	29: {"v3.3.1", "v4.0.1", "v4.5.1", "v1.10.1", "v7.0.2", "v2.10.1", "v2.12.0", "", true},
	30: {"v3.4.0", "v4.0.1", "v4.7.0", "v1.12.0", "v8.2.0", "v2.12.0", "v2.14.0", "", true},
	31: {"v3.5.1", "v4.0.1", "v4.8.1", "v1.12.0", "v8.2.0", "v2.13.0", "v2.15.0", "", true},
	32: {"v3.6.3", "v4.0.1", "v4.9.0", "v1.12.0", "v8.2.0", "v2.13.0", "v2.15.0", "csi-transaction-support", true},
	33: csi37,
	34: csi37,
	35: csi37,
}

func (r csiRelease) tags() map[string]string {
	return map[string]string{
		driverImage:                                 r.driver,
		syncerImage:                                 r.driver,
		sidecarImages + "csi-provisioner":           r.provisioner,
		sidecarImages + "csi-attacher":              r.attacher,
		sidecarImages + "csi-resizer":               r.resizer,
		sidecarImages + "csi-snapshotter":           r.snapshotter,
		sidecarImages + "csi-node-driver-registrar": r.registrar,
		sidecarImages + "livenessprobe":             r.livenessProbe,
	}
}

// releaseFor returns the release for a minor, or else the newest before it; and nothing below all.
func releaseFor[T any](releases map[int]T, minor int) (release T) {
	for ; minor > 0; minor-- {
		if release, known := releases[minor]; known {
			return release
		}
	}
	return release
}

// Releases holds the image tags of the vSphere addons.
type Releases struct {
	Provider string
	CSI      string
}

// ReleasesFor returns the releases that go with Kubernetes 1.minor. They are empty below 1.29.
func ReleasesFor(minor int) Releases {
	return Releases{Provider: releaseFor(providerReleases, minor), CSI: releaseFor(csiReleases, minor).driver}
}

// Versions returns the releases that a cluster gets, its own images considered. CSI is empty where the driver is off.
func Versions(cluster *bootstrap.Cluster) Releases {
	releases := ReleasesFor(cluster.Minor())
	if image, overridden := override(cluster, providerImage); overridden {
		releases.Provider = splitImage(image).tag
	}
	if image, overridden := override(cluster, driverImage); overridden {
		releases.CSI = splitImage(image).tag
	}
	if cluster.CSI == nil {
		releases.CSI = ""
	}
	return releases
}

// FlannelVersion returns the release of Flannel that a cluster gets, its own images considered. It is empty where that is off.
func FlannelVersion(cluster *bootstrap.Cluster) string {
	if cluster.Network.Plugin != bootstrap.PluginFlannel {
		return ""
	}
	if image, overridden := override(cluster, flannelImage); overridden {
		return splitImage(image).tag
	}
	return flannelRelease
}

// providerBefore reports whether the cluster's provider is older than a release. Where its tag does not tell, the cluster's minor does.
func providerBefore(cluster *bootstrap.Cluster, release string) bool {
	tag, err := version.ParseSemantic(Versions(cluster).Provider)
	if err != nil || tag.Major() != 1 {
		tag = version.MajorMinor(1, uint(cluster.Minor()))
	}
	return tag.LessThan(version.MustParseGeneric(release))
}

func versionFindings(cluster *bootstrap.Cluster) bootstrap.Findings {
	var findings bootstrap.Findings
	unknown := func(addon, image, used string) {
		if _, overridden := override(cluster, image); !overridden {
			findings = append(findings, checks.AddonVersionUnknown.Finding(addon,
				fmt.Sprintf("no release is known for Kubernetes 1.%d, so the newest before it is used: %s", cluster.Minor(), used),
				fmt.Sprintf("once there is one, name it in cluster.yaml: images: {%s: %s:TAG}", path.Base(image), image)))
		}
	}
	used := ReleasesFor(cluster.Minor())
	if _, known := providerReleases[cluster.Minor()]; !known {
		unknown("cloud provider", providerImage, used.Provider)
	}
	if _, known := csiReleases[cluster.Minor()]; !known && cluster.CSI != nil {
		unknown("CSI driver", driverImage, used.CSI)
	}
	return findings
}
