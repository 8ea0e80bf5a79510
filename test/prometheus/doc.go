// Package prometheus tests the shipped dashboard and alert rules on a real Prometheus.
package prometheus
