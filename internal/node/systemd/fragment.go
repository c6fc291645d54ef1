package systemd

// ParseFragment reads a unit or a drop-in on its own: its assignments, and the words of its ExecStart with no variable expanded.
func ParseFragment(source string, content []byte) (assignments []Variable, command []Argument) {
	var service Service
	for _, d := range (unitFile{source, content}).directives() {
		switch d.key {
		case "Environment":
			service.addEnvironment(d, source)
		case "ExecStart":
			command = Variable{Source: source, value: d.value}.Arguments()
		}
	}
	return service.Assignments, command
}
