// Package crash tests what the state file keeps when the gateway is killed or its
// disk is full, and measures what keeping it costs.
package crash
