package node

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// logVerdict is what the cloud provider's log says about one Node.
type logVerdict struct {
	// cause is the error that best explains why the Node waits, or empty.
	cause string
	// uncached says that the provider does not look for the VM any more. From v1.35 on
	// it looks once, when it first sees a Node, and again only while that is not Ready.
	uncached bool
	// loginRejected says that vCenter refuses the Secret's account.
	loginRejected bool
}

var errorLine = regexp.MustCompile(`^[EF]\d{4} [^\]]*\] (.*)`)

// readProviderLog prefers a line with a known cause, since one failure is logged at several levels, and then one about the Node.
func readProviderLog(log string, planned bootstrap.Node, leads bool) logVerdict {
	namesNode := regexp.MustCompile(`(node |')` + regexp.QuoteMeta(planned.Name) + `[:' ]|` + regexp.QuoteMeta(planned.ProviderID))
	var known, own, uncached, other string
	workedSince := false
	for _, line := range slices.Backward(strings.Split(log, "\n")) {
		workedSince = workedSince || strings.Contains(line, "Successfully initialized node")
		match := errorLine.FindStringSubmatch(line)
		if match == nil || isHarmless(match[1], leads) {
			continue
		}
		message, aboutNode := fmt.Sprintf("%.500s", match[1]), namesNode.MatchString(match[1])
		switch {
		case strings.Contains(message, "nodeUUIDMap"):
			if aboutNode {
				uncached = cmp.Or(uncached, message)
			}
		case fixFor(message) != askDoctor && !workedSince:
			known = cmp.Or(known, message)
		case aboutNode && !isRejectedLogin(message):
			own = cmp.Or(own, message)
		case !workedSince:
			other = cmp.Or(other, message)
		}
	}
	return logVerdict{cause: cmp.Or(known, own, uncached, other), uncached: uncached != "", loginRejected: isRejectedLogin(known)}
}

// isHarmless knows the errors that a healthy provider logs.
func isHarmless(message string, leads bool) bool {
	switch {
	case strings.HasPrefix(message, "Failed to create govmomi client"):
		// It tries an empty login on each vCenter first. A rejection of the real one recurs in the caller's error.
		return isRejectedLogin(message)
	case containsAny(strings.ToLower(message), "resource lock", "lease lock", "failed to update lock", "failed to update lease"):
		return leads
	case strings.HasPrefix(message, "Error while looking for vm="):
		// It asks every datacenter. If none has the VM, that recurs in the caller's error.
		return strings.HasSuffix(message, "No VM found")
	case strings.HasPrefix(message, "Unable to find VM by "):
		return true
	case strings.HasPrefix(message, "Get zone for mo: "):
		// It looks for tags above the host, the resource pool and the VM in turn. Here too the caller reports a failure of all.
		return strings.Contains(message, "does not match any tags")
	}
	return containsAny(message, "ReadNsxtConfig failed", "ReadRouteConfig failed", "Failed to start service controller", "*v1.Service:")
}

func isRejectedLogin(message string) bool {
	return containsAny(message, "incorrect user name or password", "InvalidLogin", "Login failure")
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}
