// Package bench measures noren beside its peers. It is a module of its own, so
// that the peers stay out of the library's dependencies.
package bench
