// Package fastlane serves plain HTTP/1.1 requests at a fraction of
// net/http's cost. It knows nothing of limits.
//
// A request is plain if it can be parsed in only one way, is small enough to be read
// whole, and needs nothing such as chunking, Expect or Upgrade. At the first request
// that is not plain, the connection is handed off to net/http, before the lane's
// handler has seen that request.
//
// Each connection has one goroutine, on which the handler also talks to the upstream. Serving a
// request allocates nothing, because its strings point into a buffer that the next
// request overwrites.
package fastlane
