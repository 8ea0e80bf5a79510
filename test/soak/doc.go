// Package soak runs real gateways under traffic and faults, and holds them to
// docs/promises.md.
//
// Stories are callers that each start with a fresh key, and faults strike
// meanwhile. Both make claims about what an upstream has counted. A claim that
// fails is a broken promise, unless it met an edge that the manual states. A
// check that no claim has put to the test fails too.
//
// Without flags, each fault strikes once.
//
//	-duration D   go on for this long, and strike more of the gateways; from 5m,
//	              also check that resources level off
//	-seed N       the order of the faults, and the callers' choices
//	-binary PATH  soak this noren, such as one built with -race
package soak
