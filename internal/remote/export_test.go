package remote

// SendProgram has the fleet take that file for this program.
func (f *Fleet) SendProgram(path string) {
	f.findProgram = func(string) (*program, error) { return loadProgram(path) }
}
