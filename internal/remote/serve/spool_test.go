package serve

import (
	"io"
	"testing"
)

func TestACommandIsNotHeldUpByAReaderThatHasStopped(t *testing.T) {
	reader, writer := io.Pipe()
	spool := newSpool(writer)
	for range 3 * spoolWrites {
		if n, err := spool.Write([]byte("line\n")); n != 5 || err != nil {
			t.Fatalf("got %d, %v", n, err)
		}
	}
	go func() {
		spool.drain()
		_ = writer.Close()
	}()
	// One more than the queue holds may have been on its way.
	if text, _ := io.ReadAll(reader); len(text) != 50_000 && len(text) != 50_005 {
		t.Errorf("%d bytes arrive once it reads again", len(text))
	}
}
