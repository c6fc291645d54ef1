package bootstrap

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// validator fills in a decoded cluster's defaults, normalises its values, and collects what is wrong.
type validator struct {
	*Cluster
	document input.Document
	problems diag.Problems
}

// reject records a problem, unless the field or one around it already has one.
func (v *validator) reject(field, message, fix string) {
	for _, earlier := range v.problems {
		if within(field, earlier.Field) || message == input.Required && (within(earlier.Field, field) || isMisspelling(earlier, field)) {
			return
		}
	}
	v.problems = append(v.problems, v.document.Problem(field, message, fix))
}

// isMisspelling reports whether a problem is an unknown key that looks like a misspelling of the field, or of a parent of it.
func isMisspelling(problem diag.Problem, field string) bool {
	start := strings.LastIndexByte(problem.Field, '.') + 1
	rest, sameParent := strings.CutPrefix(field, problem.Field[:start])
	meant, _, _ := strings.Cut(rest, ".")
	return problem.Message == input.UnknownKey && sameParent && input.Nearest(problem.Field[start:], []string{meant}) != ""
}

// hasProblem reports whether a field, or anything in it, is known to be wrong.
func (v *validator) hasProblem(field string) bool {
	return slices.ContainsFunc(v.problems, func(problem diag.Problem) bool { return within(problem.Field, field) })
}

func within(field, outer string) bool {
	rest, ok := strings.CutPrefix(field, outer)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// require reports whether a value is there, and rejects the field if not.
func (v *validator) require(field string, present bool, example string) bool {
	if !present {
		v.reject(field, input.Required, "add it, for example "+example)
	}
	return present
}

// oneOf accepts a value in any letter case and returns its right spelling. An empty value stays empty.
func oneOf[T ~string](v *validator, field string, value T, allowed ...T) T {
	names := make([]string, len(allowed))
	for i, candidate := range allowed {
		names[i] = string(candidate)
		if strings.EqualFold(string(value), names[i]) {
			return candidate
		}
	}
	if value != "" {
		v.reject(field, fmt.Sprintf("%q is not allowed", value), "use one of: "+strings.Join(names, ", "))
	}
	return value
}

// rejectIfInvalid rejects the field if one of Kubernetes' own validators objected.
func (v *validator) rejectIfInvalid(field, value string, errs []string) {
	if len(errs) > 0 {
		rule, _, _ := strings.Cut(errs[0], " (e.g.")
		v.reject(field, fmt.Sprintf("%q is not valid", value), rule)
	}
}

func (v *validator) validate() {
	if v.require("name", v.Name != "", "name: prod") {
		v.rejectIfInvalid("name", v.Name, validation.IsDNS1123Subdomain(strings.ToLower(strings.ReplaceAll(v.Name, "_", "-"))))
	}
	v.validateVersion()
	v.validateVCenters()
	v.validateNetwork()
	v.validatePlugin()
	v.validateControlPlane()
	v.validateControlPlaneFiles()
	v.validatePools()
	v.validateMachines()
	v.validateFencing()
	v.validateOverrides()
	v.validateZones()
	v.validateCSI()
	v.validateProxy()
	v.validateInstall()
	v.validateBackups()
	v.validateImages()
	v.validateManifestsAndPatches()
	v.validateSettings()
	v.validateSSH()
	v.validateIgnoreChecks()
}

func (v *validator) validateIgnoreChecks() {
	for i, id := range v.IgnoreChecks {
		field := fmt.Sprintf("ignoreChecks[%d]", i)
		switch check, known := checks.Lookup(id); {
		case !known:
			v.reject(field, fmt.Sprintf("there is no check %q", id), input.Suggest(id, checks.IDs()))
		case check.NotIgnorable:
			v.reject(field, id+" guards data and cannot be ignored", "remove it")
		}
	}
}

func (v *validator) validateVersion() {
	const field = "kubernetesVersion"
	if !v.require(field, v.KubernetesVersion != "", "kubernetesVersion: v1.34.3") {
		return
	}
	parsed, err := version.ParseSemantic(strings.ToLower(v.KubernetesVersion))
	switch {
	case err != nil:
		v.reject(field, fmt.Sprintf("%q is not a whole release number", v.KubernetesVersion), "write all three parts, as in v1.34.3")
	case parsed.Major() != 1 || parsed.Minor() < release.Oldest:
		v.reject(field, fmt.Sprintf("%s is not supported", v.KubernetesVersion),
			fmt.Sprintf("use 1.%d to 1.%d; commands for a running cluster also work from 1.%d on",
				release.OldestRendered, release.Newest, release.Oldest))
	case parsed.Minor() > release.Newest:
		v.reject(field, fmt.Sprintf("%s is newer than this release of kubeadm-vsphere knows", v.KubernetesVersion),
			fmt.Sprintf("use 1.%d to 1.%d, or a newer kubeadm-vsphere", release.OldestRendered, release.Newest))
	default:
		v.KubernetesVersion = "v" + parsed.String()
	}
}

func (v *validator) validateControlPlane() {
	const field = "controlPlane.endpoint"
	if !v.require(field, v.ControlPlane.Endpoint != "", "controlPlane: {endpoint: 192.0.2.100:6443}") {
		return
	}
	host, port, err := ParseServer(v.ControlPlane.Endpoint)
	if err != nil {
		v.reject(field, err.Error(), `write it like 192.0.2.100:6443, "[2001:db8::100]:6443" or api.example.com`)
		return
	}
	v.ControlPlane.Endpoint = joinHostPort(host, cmp.Or(port, 6443))
	switch address := v.ControlPlane.Address(); {
	case address.IsValid() && !address.IsGlobalUnicast() && !address.IsLoopback():
		v.reject(field, address.String()+" cannot be reached from other nodes",
			"use the address of a load balancer, a virtual IP or the control plane")
	case v.ControlPlane.KubeVIP && !address.IsGlobalUnicast():
		v.reject(field, "must be an IP address with kubeVIP, so that it can be kept out of the nodes' own addresses",
			"write the virtual IP here, and put the name in clusterConfiguration.apiServer.certSANs")
	case v.ControlPlane.KubeVIP && !slices.Contains(v.Network.Families(), FamilyOf(address)):
		v.reject(field, "is of an IP family that the nodes do not use", "use the family of network.serviceSubnets")
	}
}

func (v *validator) validateZones() {
	if v.Zones == nil {
		if v.document.Has("zones") {
			v.reject("zones", "is empty", "indent regionCategory and zoneCategory below it, or remove the key")
		}
		return
	}
	// The cloud provider skips zones without a word unless it has both.
	v.require("zones.regionCategory", v.Zones.RegionCategory != "", "regionCategory: k8s-region")
	hasZone := v.require("zones.zoneCategory", v.Zones.ZoneCategory != "", "zoneCategory: k8s-zone")
	if hasZone && v.Zones.ZoneCategory == v.Zones.RegionCategory {
		v.reject("zones.zoneCategory", "is the same as regionCategory", "use two tag categories")
	}
}

func (v *validator) validateProxy() {
	const field = "httpProxy.url"
	if v.HTTPProxy == nil && v.document.Has("httpProxy") {
		v.reject("httpProxy", "is empty", "indent url below it, or remove the key")
	}
	if v.HTTPProxy == nil || !v.require(field, v.HTTPProxy.URL != "", "url: http://proxy.example:3128") {
		return
	}
	switch parsed, err := url.Parse(v.HTTPProxy.URL); {
	case strings.Contains(v.HTTPProxy.URL, "@"):
		v.reject(field, "holds a login, which would end up in the bundle", "let the proxy admit the nodes by address")
	case err != nil || parsed.Hostname() == "" || !slices.Contains([]string{"http", "https", "socks5"}, parsed.Scheme):
		v.reject(field, "is no proxy URL", "write it like http://proxy.example:3128")
	}
	for i, entry := range v.HTTPProxy.NoProxy {
		if entry == "" || strings.ContainsAny(entry, ", \t\n$") {
			v.reject(fmt.Sprintf("httpProxy.noProxy[%d]", i), fmt.Sprintf("%q is not one host, domain or subnet", entry),
				"give each its own list item")
		}
	}
}

func (v *validator) validateImages() {
	v.ImageRepository = strings.TrimSuffix(v.ImageRepository, "/")
	if v.ImageRepository != "" {
		if _, err := reference.WithName(v.ImageRepository + "/image"); err != nil {
			v.reject("imageRepository", "is no image repository",
				"write it like mirror.example/k8s: in lower case, without https://, a login or a tag")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(v.Images)) {
		if _, err := reference.Parse(v.Images[name]); err != nil {
			v.reject("images."+name, "is no image reference", "write it like mirror.example/"+name+":v1.2.3")
		}
	}
}

var remoteLocation = regexp.MustCompile(`^(\w+://|git@|git::|github\.com[/:])`)

func (v *validator) validateManifestsAndPatches() {
	for i, manifest := range v.Manifests {
		switch field := fmt.Sprintf("manifests[%d]", i); {
		case remoteLocation.MatchString(manifest):
			v.reject(field, "is a URL, and nothing is fetched from the network", "download it and name the local file")
		case manifest == "":
			v.reject(field, "is empty", "name a file or a kustomize folder")
		case slices.Index(v.Manifests, manifest) < i:
			v.reject(field, "is listed twice", "keep one of the two")
		}
	}
	for i, patch := range v.Patches {
		switch field := fmt.Sprintf("patches[%d]", i); {
		case (patch.Patch == "") == (patch.Path == ""):
			v.reject(field, "needs either patch or path", "give the patch itself under patch, or its file under path")
		case remoteLocation.MatchString(patch.Path):
			v.reject(field+".path", "is a URL, and nothing is fetched from the network", "download it and name the local file")
		}
	}
}
