// Package test tries the gateway from outside: real sockets, real upstreams and
// real config files. Only the clock is the tests' own.
package test
