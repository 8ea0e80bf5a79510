// Package fleet tests gateway processes that share real Redis servers, which are
// slowed, killed and failed over under load.
package fleet
