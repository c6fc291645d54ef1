package remote

import (
	"bytes"
	"slices"
	"testing"
)

func TestAScriptsOutputIsDivertedHoweverItIsCutUp(t *testing.T) {
	s := script{mark: "MARK"}
	const content = "\nMAR\x00\nMARKS\n"
	printed := []byte("Welcome\nMARK\n" + content + "\nMARK 7\nGoodbye\n")
	for size := 1; size <= len(printed); size++ {
		var frame, own bytes.Buffer
		diverted := s.divert(&frame, &own, func(err error) { t.Error(err) })
		for piece := range slices.Chunk(printed, size) {
			_, _ = diverted.Write(piece)
		}
		if rest, status, ended := s.unframe(frame.Bytes()); own.String() != content || len(rest) > 0 || status != 7 || !ended {
			t.Errorf("in pieces of %d: the output is %q, and the frame %q", size, &own, &frame)
		}
	}
}
