package main

import "testing"

func TestTheReferenceClientsMakeTheCallsThatTheDocsDescribe(t *testing.T) {
	medians, err := bench{rounds: 1}.measure(10, 30, 0, timed(lookUpEach(10)), timed(readInBulk))
	if err != nil {
		t.Fatal(err)
	}
	// Three calls of each are for the greeting, the login and the logout.
	if each, bulk := medians[0].Calls, medians[1].Calls; each != 3+10*6 || bulk != 3+2*3 {
		t.Errorf("%d calls for look-ups and %d for the bulk read, want 63 and 9", each, bulk)
	}
}
