package cli

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestKubeletApplyTakesABundle(t *testing.T) {
	const apply = "kubelet apply --bundle bundle"
	s := newScene(t, "prod")
	config, err := os.ReadFile("cluster.yaml")
	must(t, err)
	render := func(settings string) {
		must(t, os.WriteFile("cluster.yaml", fmt.Appendf(nil, "%skubelet: {%s}\n", config, settings), 0o600))
		s.run(t, "", "render").expect(t, exitFine)
	}
	render(sceneKubelet)
	s.run(t, "", apply+" --dry-run -o json").expect(t, exitFine, `"changes": []`, `"files": []`, `"pending": false`)
	s.run(t, "", apply+" -f change.yaml").expect(t, exitWrongInput)
	s.run(t, "", "kubelet apply").expect(t, exitWrongInput)

	render(sceneKubelet + ", maxPods: 200")
	before := s.state()
	s.run(t, "", apply+" --dry-run").expect(t, exitFine, "maxPods   110    200")
	if diff := cmp.Diff(before, s.state()); diff != "" {
		t.Errorf("the dry run changed the node (-before +after):\n%s", diff)
	}
	s.run(t, "", apply).expect(t, exitFine, "reports the new values")
	s.run(t, "", apply+" --dry-run -o json").expect(t, exitFine, `"pending": false`)

	s.boot("staging")
	s.run(t, "", apply).expect(t, exitFindings, wrongCluster)
}

func TestKubeletFlagsShowsNoSecretInADryRun(t *testing.T) {
	s := newScene(t, "prod")
	config, err := os.ReadFile("cluster.yaml")
	must(t, err)
	const patches = "patches: [{target: {kind: JoinConfiguration}, " +
		"patch: 'nodeRegistration: {kubeletExtraArgs: [{name: storage-driver-password, value: hush}]}'}]\n"
	must(t, os.WriteFile("cluster.yaml", append(config, patches...), 0o600))
	s.run(t, "", "render").expect(t, exitFine)
	before := s.state()
	result := s.run(t, "", "kubelet flags --bundle bundle --dry-run")
	result.expect(t, exitFine, "add --storage-driver-password=[redacted]")
	if output := fmt.Sprint(result); strings.Contains(output, "hush") {
		t.Errorf("the secret is printed: %s", output)
	}
	if diff := cmp.Diff(before, s.state()); diff != "" {
		t.Errorf("the dry run changed the node (-before +after):\n%s", diff)
	}
}
