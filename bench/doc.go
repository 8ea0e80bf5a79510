// Package bench measures noren beside its peers. It is a module of its own, so
// that the peers stay out of the library's dependencies.
//
// "make bench" installs the peers and runs everything. To tune one workload of
// the gateway, in this directory:
//
//	go test -run '^$' -bench Gateway/pass -rounds 5 -contenders noren
//
// The workloads are pass, refuse, post, upload, http2, layered, many, saas, capacity, redis, flood and idle. The flags:
//
//	-rounds 15        interleaved rounds; use it instead of -count
//	-round 1s         the length of each, in whole seconds
//	-contenders LIST  beside nginx: haproxy, traefik, noren, noren-slow (no fast lane),
//	                  or the absolute path of another build of noren
//	-chart FILE       where to draw the figures, such as ../docs/performance.svg
//
//	-capacity-chart FILE  likewise for TestSimulatedCapacity, such as ../docs/overload.svg
//
// The peers must be on the PATH; make adds .tools/bin and /usr/sbin to it.
package bench
