// Package examples holds the tests that run the examples on real programs.
package examples
