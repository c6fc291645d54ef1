package stopwatch

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"time"
)

// Timed is a run with a duration, such as any struct that embeds a [Usage].
type Timed interface{ Elapsed() time.Duration }

// Elapsed is the time from start to exit.
func (u Usage) Elapsed() time.Duration { return u.Time }

// Median returns the run with the median time: the slower of the middle two, if their number is even.
func Median[Run Timed](runs []Run) Run {
	sorted := slices.SortedFunc(slices.Values(runs), func(a, b Run) int { return cmp.Compare(a.Elapsed(), b.Elapsed()) })
	return sorted[len(sorted)/2]
}

// Conditions is the line above a benchmark's tables.
func Conditions(rounds int) string {
	runs := fmt.Sprintf("median of %d runs", rounds)
	if rounds == 1 {
		runs = "one run"
	}
	return fmt.Sprintf("%s/%s, %d CPUs, %s, %s.", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version(), runs)
}
