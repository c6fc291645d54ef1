//go:build benchup

package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/stopwatch"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

var benchNodes = []string{"cp-1", "w-1", "w-2", "w-3"}

// heat is one contender at one kind of work.
type heat struct{ work, contender string }

const (
	toReady   = "Nodes to all Ready"
	unchanged = "A run that changes nothing"
	upgrading = oldRelease + " to " + newRelease

	byUp = "`up`"
	// byUpAtReady stops the clock before up's proof of pod traffic, which no rival makes.
	byUpAtReady = "`up`, until it has seen the Nodes Ready"
	byFloor     = "bare kubeadm, by script"
	byAnsible   = "the Ansible example"
)

// comparison is a row of the table: `up` beside a rival.
type comparison struct{ row, work, rival string }

func comparisons() []comparison {
	return []comparison{
		{"floor", toReady, byFloor},
		{"ansible", toReady, byAnsible},
		{"unchanged", unchanged, byAnsible},
		{"upgrade", upgrading, byFloor},
	}
}

// contest is a lab in which the contenders take turns.
type contest struct {
	*fleet
	wanted map[heat]bool
	runs   map[heat][]stopwatch.Usage
	// used says that the nodes' disks are no longer new.
	used bool
}

func benchInLab(t *testing.T, chosen []comparison) {
	benchNote("starting the lab")
	c := &contest{fleet: newFleet(t, newRelease, benchNodes...), wanted: map[heat]bool{}, runs: map[heat][]stopwatch.Usage{}}
	c.Workstation.Upload(t, lab.Repository(t, "examples", "ansible"), "/root")
	c.Workstation.Upload(t, lab.Repository(t, "test", "e2e", "floor"), "/root")
	for _, row := range chosen {
		c.wanted[heat{row.work, byUp}], c.wanted[heat{row.work, row.rival}] = true, true
	}
	turns := c.turns()
	for round := range *benchRounds {
		benchNote("round %d of %d", round+1, *benchRounds)
		for _, turn := range turns {
			turn(t)
		}
		slices.Reverse(turns) // so that a drift in the machine's speed favours nobody
	}

	hosts := "`up` sends the program"
	if *benchPreinstalled {
		hosts = "the nodes have the program"
	}
	fmt.Printf("\n| One control plane and three workers; %s | `up` | Beside | Its time | `up` is |\n|---|--:|---|--:|---|\n", hosts)
	for _, row := range chosen {
		if row.work == toReady {
			c.printRow(toReady, byUpAtReady, row)
			c.printRow("The same, to the end of `up`'s proof", byUp, row)
		} else {
			c.printRow(row.work, byUp, row)
		}
	}
}

func (c *contest) printRow(title, contender string, row comparison) {
	ours, theirs := c.runs[heat{row.work, contender}], c.runs[heat{row.work, row.rival}]
	ratio := fmt.Sprintf("%.2f times as fast", timeRatio(theirs, ours))
	if row.rival == byFloor {
		ratio = fmt.Sprintf("%.2f times the floor", timeRatio(ours, theirs))
	}
	fmt.Printf("| %s | %s | %s | %s | %s |\n", title, medianTime(ours), row.rival, medianTime(theirs), ratio)
}

// turns lists what a round needs for the wanted heats. Each turn starts from new disks.
func (c *contest) turns() (turns []func(*testing.T)) {
	add := func(turn func(*testing.T), heats ...heat) {
		if slices.ContainsFunc(heats, func(h heat) bool { return c.wanted[h] }) {
			turns = append(turns, turn)
		}
	}
	add(c.floorBringsUp, heat{toReady, byFloor})
	add(c.upBringsUp, heat{toReady, byUp}, heat{unchanged, byUp})
	add(c.ansibleBringsUp, heat{toReady, byAnsible}, heat{unchanged, byAnsible})
	add(c.floorUpgrades, heat{upgrading, byFloor})
	add(c.upUpgrades, heat{upgrading, byUp})
	return turns
}

func (c *contest) floorBringsUp(t *testing.T) {
	c.prepareHosts(t, newRelease, false)
	c.race(t, heat{toReady, byFloor}, slices.Concat([]string{"floor/bring-up.sh"}, benchNodes)...)
}

func (c *contest) upBringsUp(t *testing.T) {
	c.prepareHosts(t, newRelease, *benchPreinstalled)
	c.raceUp(t, toReady)
	c.repeat(t, byUp, func() bool { return c.raceUp(t, unchanged).Changed })
}

func (c *contest) ansibleBringsUp(t *testing.T) {
	c.prepareHosts(t, newRelease, true)
	// Each run gets a new folder for its SSH connections, which would otherwise serve the next.
	const play = `cd ansible && ANSIBLE_SSH_CONTROL_PATH_DIR=$(mktemp -d) exec ansible-playbook --user root bring-up.yaml \
  --extra-vars 'cluster_config=/root/cluster.yaml cluster_bundle=/root/bundle'`
	c.race(t, heat{toReady, byAnsible}, "sh", "-c", play)
	c.repeat(t, byAnsible, func() bool {
		return regexp.MustCompile(`changed=[1-9]`).MatchString(c.race(t, heat{unchanged, byAnsible}, "sh", "-c", play).Stdout)
	})
}

func (c *contest) floorUpgrades(t *testing.T) {
	c.startOldCluster(t)
	c.race(t, heat{upgrading, byFloor}, slices.Concat([]string{"floor/upgrade.sh", lab.PackageRepository, newRelease}, benchNodes)...)
}

func (c *contest) upUpgrades(t *testing.T) {
	c.startOldCluster(t)
	c.raceUp(t, upgrading)
}

// repeat has a contender run again on the cluster that it has made. again reports whether it says that it has changed anything.
func (c *contest) repeat(t *testing.T, contender string, again func() bool) {
	if !c.wanted[heat{unchanged, contender}] {
		return
	}
	c.settle(t)
	before := c.fingerprints(t)
	if again() {
		t.Fatalf("%s reports a change in its second run", contender)
	}
	if diff := cmp.Diff(before, c.fingerprints(t)); diff != "" {
		t.Fatalf("%s has changed a node in its second run (-before +after):\n%s", contender, diff)
	}
}

func (c *contest) raceUp(t *testing.T, work string) (result converged) {
	printed := c.race(t, heat{work, byUp}, "kubeadm-vsphere", "up", "--yes", "-o", "json", "--progress", "json")
	fatalIf(t, json.Unmarshal([]byte(printed.Stdout), &result))
	if !result.Verified {
		t.Fatalf("up has not verified the cluster: %s", printed)
	}
	return result
}

// race times a command from its start to its exit. The goal must be reached by then: nothing waits for it afterwards.
func (c *contest) race(t *testing.T, h heat, command ...string) lab.Result {
	c.Workstation.Run(t, "rm", "-rf", ".kube")
	start := time.Now()
	result := c.Workstation.Try(t, command...)
	took := time.Since(start)
	if result.ExitCode != 0 {
		t.Fatalf("%s, by %s: %s", h.work, h.contender, result)
	}
	c.expectGoal(t)
	c.runs[h] = append(c.runs[h], stopwatch.Usage{Time: took})
	if h == (heat{toReady, byUp}) {
		atReady, took := heat{toReady, byUpAtReady}, timeOfLine(t, result.Stderr, "The Nodes are Ready").Sub(start)
		c.runs[atReady] = append(c.runs[atReady], stopwatch.Usage{Time: took})
		benchNote("%s, %s: %.1f s", toReady, byUpAtReady, took.Seconds())
	}
	noteRun(h.work+", "+h.contender, start, took, result.Stderr)
	return result
}

// expectGoal wants every Node Ready and initialised, and the kubelets, the control plane and the cloud provider at the release.
func (c *contest) expectGoal(t *testing.T) {
	c.Connect(t, c.Node(t, benchNodes[0]))
	c.expectReady(t, benchNodes...)
	if taints := c.Kubectl(t, "get", "nodes", "-o", "jsonpath={..taints}"); strings.Contains(taints, lab.UninitializedTaint) {
		t.Errorf("the Nodes have the taints %s", taints)
	}
	server, err := c.Client(t).Discovery().ServerVersion()
	fatalIf(t, err)
	minor := c.release[:strings.LastIndex(c.release, ".")+1]
	if provider := providerTag(t, c.Lab); server.GitVersion != "v"+c.release || !strings.HasPrefix(provider, "v"+minor) {
		t.Errorf("the API server is %s and the cloud provider %s, in a cluster that should be at %s", server, provider, c.release)
	}
	if t.Failed() {
		t.FailNow()
	}
}

// prepareHosts gives the nodes new disks with the packages of a release, and no image.
func (c *contest) prepareHosts(t *testing.T, release string, withProgram bool) {
	benchNote("preparing the hosts for %s", release)
	if c.used {
		for _, node := range slices.Backward(c.Nodes()) {
			node.Wipe(t)
		}
	}
	c.used = true
	c.render(t, release)

	const built = "/lab/build/kubeadm-vsphere"
	var preparing []*lab.Process
	for _, node := range c.Nodes() {
		if withProgram {
			node.Run(t, "cp", built, "/usr/local/bin/")
		}
		c.Workstation.CopyTo(t, node.Machine, "bundle")
		preparing = append(preparing, node.Start(t, built, "host", "prepare", "--bundle", "bundle"))
	}
	for _, process := range preparing {
		if result := process.Wait(t); result.ExitCode != 0 {
			t.Fatal(result)
		}
	}
	c.Workstation.Run(t, "sync") // or the contender would pay for writing the packages out
}

// render writes cluster.yaml, and all that the rivals take from it.
func (c *contest) render(t *testing.T, release string) {
	c.release = release
	c.edit(t)
	c.Workstation.Sh(t, `kubeadm-vsphere render --out bundle
kubeadm-vsphere secrets >secrets.yaml
kubeadm-vsphere discover -o ansible >ansible/inventory.yaml`)
}

// startOldCluster gives both contenders the same cluster to upgrade, and a cluster.yaml that asks for it.
func (c *contest) startOldCluster(t *testing.T) {
	c.prepareHosts(t, oldRelease, true)
	benchNote("starting a cluster at %s", oldRelease)
	fatalIf(t, c.ask(t, "up", "--yes").is(nil))
	c.expectGoal(t)
	c.settle(t)
	c.render(t, newRelease)
}

// settle keeps the start of the system's pods out of the next run's time.
func (c *contest) settle(t *testing.T) {
	c.Kubectl(t, "rollout", "status", "deployments,daemonsets", "--namespace=kube-system", "--timeout="+lab.Patience.String())
}
