package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/observe/admin"
)

const adminTimeout = 30 * time.Second

// askAdmin calls /api/usage or /api/reset on the running gateway's admin listener.
func askAdmin(ctx context.Context, settings config.Admin, action string, key admin.KeyRequest) (engine.KeyUsage, error) {
	if settings.Listen == "" {
		return engine.KeyUsage{}, errors.New(`the config has no admin listener; add admin: {listen: "` + config.DefaultAdminListen + `"} and restart the gateway`)
	}
	address := dialAddress(settings.Listen)
	body, err := json.Marshal(key)
	if err != nil {
		return engine.KeyUsage{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+"/api/"+action, bytes.NewReader(body))
	if err != nil {
		return engine.KeyUsage{}, err
	}
	r.Header.Set("Authorization", "Bearer "+settings.Token)

	// A bare transport sends the token to no proxy, and follows no redirect.
	response, err := new(http.Transport).RoundTrip(r)
	if err != nil {
		return engine.KeyUsage{}, fmt.Errorf("no gateway answers at %s; is it running with this config?", address)
	}
	defer response.Body.Close()

	var answer struct {
		engine.KeyUsage
		admin.Failure
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	empty := answer.Name == "" && answer.Error == ""
	if err != nil || empty {
		return engine.KeyUsage{}, fmt.Errorf("what answers at %s is not noren's admin listener", address)
	}
	if answer.Error != "" {
		return engine.KeyUsage{}, errors.New(answer.Error)
	}
	return answer.KeyUsage, nil
}

// dialAddress returns the address at which to reach a listener. One that listens on
// every interface is reached over loopback.
func dialAddress(listen string) string {
	host, port, _ := net.SplitHostPort(listen)
	ip, _ := netip.ParseAddr(host)
	if host == "" || ip.IsUnspecified() {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port)
}
