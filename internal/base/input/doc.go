// Package input reads what users hand to the tool: text as people really save
// it, YAML within stated limits, and strict decoding that names file, line and fix.
package input
