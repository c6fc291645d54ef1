//go:build realbin

package apply_test

import (
	"strings"
	"testing"
)

func TestApplyWorksOnReleasesThatHaveNoBundle(t *testing.T) {
	s := newSite(t)
	for _, c := range []struct{ release, image string }{{"v1.29.4", ":v1.29."}, {"v1.30.3", ":v1.30."}} {
		s.configure("kubernetesVersion: " + c.release)
		s.apply()
		if image := s.get(providerSet, "{.spec.template.spec.containers[0].image}"); !strings.Contains(image, c.image) {
			t.Errorf("%s got the provider %q", c.release, image)
		}
		if again := s.apply(); len(again.Changes) > 0 {
			t.Errorf("%s: a second run makes %+v", c.release, again.Changes)
		}
	}
}
