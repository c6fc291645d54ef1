package remote

// KeepIdle bounds the connections that stay open unused.
func (f *Fleet) KeepIdle(most int) { f.maxIdle = most }

// SendProgram has the fleet take that file for this program.
func (f *Fleet) SendProgram(path string) {
	f.findProgram = func(string) (*program, error) { return loadProgram(path) }
}
