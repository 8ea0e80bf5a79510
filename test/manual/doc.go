// Package manual runs the examples in the README and in docs/.
package manual
