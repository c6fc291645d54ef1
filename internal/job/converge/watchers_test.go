package converge

import "testing"

func TestAMixOfWatchersIsWarnedOf(t *testing.T) {
	s := newSite(t)
	s.join("v1.34.3", "cp-1", "cp-2", "w-1", "w-2")
	s.report("cp-1").OwnWatcher = true
	expectSubjects(t, Decide(s.Facts).Findings)
	s.Plan.Cluster.RecoverWatch = true
	expectSubjects(t, Decide(s.Facts).Findings, "drift recoverWatch")
	s.report("cp-2").OwnWatcher = true
	expectSubjects(t, Decide(s.Facts).Findings)
}
