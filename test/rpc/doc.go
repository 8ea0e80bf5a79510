// Package rpc tests noren between real clients and servers of gRPC, gRPC-Web and Connect.
package rpc
