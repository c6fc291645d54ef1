package stopwatch

import (
	"bytes"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	ActAsParent()
	os.Exit(m.Run())
}

func TestTheBenchmarksOwnMemoryIsNotCounted(t *testing.T) {
	ballast := bytes.Repeat([]byte{1}, 128<<20)
	defer runtime.KeepAlive(ballast)
	var printed strings.Builder
	cmd := exec.Command("sh", "-c", "sleep 0.1; echo done")
	cmd.Stdout = &printed
	usage, err := Run(cmd)
	if err != nil || printed.String() != "done\n" || usage.Time < 100*time.Millisecond || usage.PeakMiB >= 128 {
		t.Errorf("got %+v and %v, and it printed %q", usage, err, &printed)
	}
}

func TestAProgramThatFailsHasNoFigures(t *testing.T) {
	if usage, err := Run(exec.Command("sh", "-c", "exit 4")); err == nil {
		t.Errorf("got %+v", usage)
	}
}

func TestTheMedianIsOneWholeRun(t *testing.T) {
	runs := []Usage{{Time: 9, PeakMiB: 1}, {Time: 1, PeakMiB: 2}, {Time: 4, PeakMiB: 3}}
	if got := Median(runs); got != (Usage{Time: 4, PeakMiB: 3}) {
		t.Errorf("got %+v", got)
	}
	if got := Median(runs[:2]); got.Time != 9 {
		t.Errorf("of two runs, got %+v", got)
	}
}
