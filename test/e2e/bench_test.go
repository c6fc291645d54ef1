//go:build benchup

package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/stopwatch"
)

var allRows = []string{"floor", "ansible", "unchanged", "upgrade", "scale"}

// The variables of `make bench-up`, which docs/performance.md describes.
var (
	benchRows         = flag.String("rows", strings.Join(allRows, " "), "the comparisons to make")
	benchRounds       = flag.Int("rounds", 3, "how often each contender runs")
	benchSizes        = flag.String("sizes", "100 1000", "the numbers of nodes for the row scale")
	benchPreinstalled = flag.Bool("preinstalled", false, "give the nodes the program before up is timed")
	benchTimeline     = flag.Bool("timeline", false, "print each run's progress lines with their times")
)

func init() { stopwatch.ActAsParent() }

// TestBenchUp prints the tables of docs/performance.md. It fails if a contender misses its goal, and never for a time.
func TestBenchUp(t *testing.T) {
	rows, sizes := benchOptions(t)
	fmt.Println(stopwatch.Conditions(*benchRounds))
	if chosen := slices.DeleteFunc(comparisons(), func(c comparison) bool { return !slices.Contains(rows, c.row) }); len(chosen) > 0 {
		t.Run("lab", func(t *testing.T) { benchInLab(t, chosen) })
	}
	if slices.Contains(rows, "scale") {
		t.Run("scale", func(t *testing.T) { benchAtScale(t, sizes) })
	}
}

func benchOptions(t *testing.T) (rows []string, sizes []int) {
	rows = strings.Fields(*benchRows)
	if len(rows) == 0 || slices.ContainsFunc(rows, func(row string) bool { return !slices.Contains(allRows, row) }) {
		t.Fatalf("ROWS is %q: choose among %s, with spaces between them", *benchRows, strings.Join(allRows, ", "))
	}
	if *benchRounds < 1 {
		t.Fatalf("ROUNDS is %d: give 1 or more", *benchRounds)
	}
	for word := range strings.SplitSeq(*benchSizes, " ") {
		size, err := strconv.Atoi(word)
		if err != nil || size <= scaleControlPlanes {
			t.Fatalf("SIZES is %q: give numbers of nodes above %d, with a space between them", *benchSizes, scaleControlPlanes)
		}
		sizes = append(sizes, size)
	}
	return rows, sizes
}

// benchNote goes to standard error, so that standard output is the Markdown.
func benchNote(format string, args ...any) { fmt.Fprintf(os.Stderr, "bench-up: "+format+"\n", args...) }

// progressEvent is a line of --progress json.
type progressEvent struct {
	Time                 time.Time
	Type, Phase, Message string
}

func progressEvents(progress string) (events []progressEvent) {
	for line := range strings.Lines(progress) {
		var event progressEvent
		if json.Unmarshal([]byte(line), &event) == nil && event.Message != "" {
			events = append(events, event)
		}
	}
	return events
}

func timeOfLine(t *testing.T, progress, message string) time.Time {
	events := progressEvents(progress)
	i := slices.IndexFunc(events, func(e progressEvent) bool { return e.Message == message })
	if i < 0 {
		t.Fatalf("no line says %q:\n%s", message, progress)
	}
	return events[i].Time
}

// noteRun says how long a run took and, on request, where: for each line of its --progress json, when it came and how long it stood.
func noteRun(name string, start time.Time, took time.Duration, progress string) {
	benchNote("%s: %.1f s", name, took.Seconds())
	if !*benchTimeline {
		return
	}
	events := progressEvents(progress)
	for i, e := range events {
		next := start.Add(took)
		if i+1 < len(events) {
			next = events[i+1].Time
		}
		label := " "
		if e.Type == "phase-started" {
			label = "[" + e.Phase + "]"
		}
		text, _, _ := strings.Cut(e.Message, "\n") // the list of changes has many lines
		fmt.Fprintf(os.Stderr, "%8.2f s %+7.2f  %s %s\n", e.Time.Sub(start).Seconds(), next.Sub(e.Time).Seconds(), label, text)
	}
}

// medianTime words the median of some runs, with the fastest and the slowest.
func medianTime[Run stopwatch.Timed](runs []Run) string {
	median := stopwatch.Median(runs).Elapsed()
	if len(runs) == 1 {
		return fmt.Sprintf("%.1f s", median.Seconds())
	}
	fastest, slowest := median, median
	for _, run := range runs {
		fastest, slowest = min(fastest, run.Elapsed()), max(slowest, run.Elapsed())
	}
	return fmt.Sprintf("%.1f s (%.1f to %.1f)", median.Seconds(), fastest.Seconds(), slowest.Seconds())
}

// timeRatio divides one median by another.
func timeRatio[Run stopwatch.Timed](dividend, divisor []Run) float64 {
	return stopwatch.Median(dividend).Elapsed().Seconds() / stopwatch.Median(divisor).Elapsed().Seconds()
}
