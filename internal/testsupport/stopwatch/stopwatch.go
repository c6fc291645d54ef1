// Package stopwatch measures a program for the benchmarks, and picks the median among runs.
package stopwatch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"time"
)

// Usage is what a program has taken, together with the processes that it has waited for. PeakMiB is that of the largest.
type Usage struct {
	Time, CPU time.Duration
	PeakMiB   int
}

// parentName is the name under which the running program becomes a small parent for the one that is measured.
// On Linux a child's peak memory starts at its parent's, and a benchmark holds a simulator.
const parentName = "stopwatch"

// Run is cmd.Run for a command that must succeed. The program that calls it must begin with [ActAsParent].
func Run(cmd *exec.Cmd) (usage Usage, _ error) {
	self, err := os.Executable()
	if err != nil {
		return usage, err
	}
	report, reporter, err := os.Pipe()
	if err != nil {
		return usage, err
	}
	defer report.Close()
	cmd.Path, cmd.Args = self, slices.Concat([]string{parentName, cmd.Path}, cmd.Args[1:])
	cmd.ExtraFiles = []*os.File{reporter}
	if err := cmp.Or(cmd.Run(), reporter.Close()); err != nil {
		return usage, err
	}
	err = json.NewDecoder(report).Decode(&usage)
	return usage, err
}

// ActAsParent returns at once, unless [Run] has started this process.
func ActAsParent() {
	if os.Args[0] != parentName {
		return
	}
	if err := measure(os.Args[1:], os.NewFile(3, "report")); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func measure(command []string, report *os.File) error {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	start := time.Now()
	if err := cmd.Run(); err != nil {
		return err
	}
	elapsed, state := time.Since(start), cmd.ProcessState
	peakKiB := int(state.SysUsage().(*syscall.Rusage).Maxrss)
	if runtime.GOOS == "darwin" {
		peakKiB >>= 10 // it counts bytes
	}
	return json.NewEncoder(report).Encode(Usage{Time: elapsed, CPU: state.UserTime() + state.SystemTime(), PeakMiB: peakKiB >> 10})
}
