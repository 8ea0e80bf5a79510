// Package cli tests the commands of the built binary: their output, their errors
// and their response to signals.
package cli
