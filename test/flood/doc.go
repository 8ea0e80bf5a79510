// Package flood tests a gateway process that gets more connections than it has
// descriptors or memory for. The tests run on Linux only.
package flood
