package release

import (
	"strings"
	"testing"
)

func TestFlagsAreJudgedForTheRelease(t *testing.T) {
	for _, c := range []struct {
		minor         int
		program, line string
		// want is a part of "subject: message: fix", after "unknown" or "unsure" where that holds.
		want string
	}{
		{34, APIServer, "oidc-issuer-url=a audit_log_path=- v=2 feature-gates=kube:WatchList=true,AllBeta=false", ""},
		{37, APIServer, "oidc-issuer-url=a audit-log-maxage=1 default-not-ready-toleration-seconds=30 vmodule=a=1", ""},
		{34, APIServer, "oidc-isuer-url=a", "unknown --oidc-isuer-url: this flag is in no release"},
		{37, APIServer, "oidc-isuer-url=a", "did you mean oidc-issuer-url?"},
		{34, APIServer, "--profiling=false", "unknown --profiling: this flag is named with its dashes"},
		{34, APIServer, "--profiling=false", "write profiling"},
		{34, Scheduler, "oidc-issuer-url=a", "unknown --oidc-issuer-url: this flag belongs to kube-apiserver"},
		{35, Scheduler, "oidc-issuer-url=a", "unsure --oidc-issuer-url"},
		{34, ControllerManager, "pod_eviction_timeout=1m", "--pod_eviction_timeout: this flag was removed in 1.27"},
		{32, APIServer, "cloud-provider=external", ""},
		{33, APIServer, "cloud-provider=external", "was removed in 1.33"},
		{30, APIServer, "emulated-version=1.30", "comes only with 1.31"},
		{36, ControllerManager, "concurrent-service-syncs=2", ""},
		{37, ControllerManager, "concurrent-service-syncs=2", "was removed in 1.37"},
		{34, APIServer, "enable-admission-plugins=NodeRestriction,PodSecurityPolicy", "and use Pod Security admission"},
		{34, Scheduler, "feature-gates=NodeSwop=true", "did you mean NodeSwap?"},
		{33, Scheduler, "feature-gates=CPUManager=true", "CPUManager: this feature gate does not exist in 1.33"},
		{34, Scheduler, "feature-gates=WatchList", "write WatchList=true or WatchList=false"},
		{34, Scheduler, "feature-gates=$(GATES)", ""},
		{33, APIServer, "feature-gates=APIServerTracing=false", ""},
		{34, APIServer, "feature-gates=APIServerTracing=false", "is locked to true in 1.34"},
		{34, APIServer, "feature-gates=APIServerTracing=false emulated-version=1.33", ""},
		{34, Etcd, "quota-backend-bytes=1 feature-gates=StopGRPCServiceOnDefrag=true", ""},
		{34, Kubelet, "max-pods=1", ""},
	} {
		var flags []Flag
		for word := range strings.FieldsSeq(c.line) {
			name, value, _ := strings.Cut(word, "=")
			flags = append(flags, Flag{name, value})
		}
		got := ""
		for _, r := range RefusedFlags(c.minor, c.program, flags...) {
			if r.Unsure {
				got += "unsure "
			} else if r.Unknown {
				got += "unknown "
			}
			got += r.Subject() + ": " + r.Message(c.program, "a file") + ": " + r.Fix("remove it")
		}
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s 1.%d %s: got %q, want %q", c.program, c.minor, c.line, got, c.want)
		}
	}
}
