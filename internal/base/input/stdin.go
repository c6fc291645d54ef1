package input

import "io"

// ReadFileOrStdin is ReadFile, except that the path - stands for stdin. name is what a problem calls the file.
func ReadFileOrStdin(path string, stdin io.Reader) (name string, text []byte, err error) {
	if path != "-" || stdin == nil {
		text, err = ReadFile(path)
		return path, text, err
	}
	name = "standard input"
	text, err = Read(name, stdin)
	return name, text, err
}
