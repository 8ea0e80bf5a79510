package gateway

import (
	"context"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/upstream"
)

// relayWebSocket takes the caller's connection over, and returns when the socket has ended.
func (x *standardExchange) relayWebSocket(response *upstream.Response) error {
	conn, buffered, err := x.response.control.Hijack()
	if err != nil {
		x.response.brokeOff = true
		return err
	}
	early := io.LimitReader(buffered, int64(buffered.Reader.Buffered()))
	caller := door.NewSocket(conn, io.MultiReader(early, conn), &x.progress.Transfer)
	defer caller.Close()
	ignoreCutOff := context.AfterFunc(x.request.Context(), func() { _ = conn.Close() })
	defer ignoreCutOff()

	header := x.response.Header()
	x.response.begin(http.StatusSwitchingProtocols)
	header.Set("Connection", "Upgrade")
	header.Set("Upgrade", "websocket")
	_, _ = buffered.WriteString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = header.Write(buffered)
	_, _ = buffered.WriteString("\r\n")
	if buffered.Flush() == nil {
		join(caller, conn, response.Tunnel())
	}
	return nil
}

// join copies in both directions, until both have ended or either fails.
func join(caller *door.Socket, callersConn net.Conn, api upstream.Tunnel) {
	ends := make(chan error, 2)
	go func() {
		_, err := io.Copy(api, caller)
		if err == nil {
			err = api.CloseWrite()
		}
		ends <- err
	}()
	go func() {
		_, err := io.Copy(caller, api)
		if half, ok := callersConn.(interface{ CloseWrite() error }); ok && err == nil {
			_ = callersConn.SetReadDeadline(time.Now().Add(lingerTimeout)) // a moment to close its half too
			err = half.CloseWrite()
		}
		ends <- err
	}()
	for range 2 {
		if err := <-ends; err != nil {
			return
		}
	}
}
