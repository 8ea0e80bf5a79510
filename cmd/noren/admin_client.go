package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/observe/admin"
)

const (
	adminTimeout  = time.Minute
	tokenVariable = "NOREN_ADMIN_TOKEN"

	adminHelp = `

This asks a running gateway. Name its admin listener with --admin, and put any
token in ` + tokenVariable + `. Or give its config, of which only admin is read.`
)

// adminFlags say where a running gateway's admin listener is.
type adminFlags struct {
	config configFlag
	url    string
}

func (f *adminFlags) addTo(cmd *cobra.Command) {
	f.config.addTo(cmd)
	cmd.Flags().StringVar(&f.url, "admin", "", "the `URL` of the admin listener, in place of a config")
	cmd.MarkFlagsMutuallyExclusive("config", "admin")
}

// find returns the listener's URL and its token.
func (f *adminFlags) find() (base *url.URL, token string, err error) {
	token = strings.TrimSpace(os.Getenv(tokenVariable))
	if f.url != "" {
		text := f.url
		if !strings.Contains(text, "://") {
			text = "http://" + text
		}
		if base, err = config.ParseUpstream(text); err != nil {
			return nil, "", fmt.Errorf("--admin: %w", err)
		}
		return base, token, nil
	}
	if _, err := os.Stat(f.config.path); err != nil && f.config.path == defaultConfig {
		return nil, "", fmt.Errorf("there is no %s here; name the gateway with --admin URL, or its config with -c FILE", defaultConfig)
	}
	settings, err := config.LoadAdmin(f.config.path, token)
	if err != nil {
		return nil, "", err
	}
	if settings.Listen == "" {
		return nil, "", errors.New(`the config has no admin listener; add admin: {listen: "` + config.DefaultAdminListen + `"} and restart the gateway`)
	}
	return &url.URL{Scheme: "http", Host: dialAddress(settings.Listen)}, settings.Token, nil
}

// postAdmin posts request to /api/ACTION as JSON, and decodes the answer.
func postAdmin[Answer, Request any](ctx context.Context, f *adminFlags, action string, request Request) (answer Answer, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return answer, err
	}
	return callAdmin[Answer](ctx, f, adminCall{method: http.MethodPost, action: action, body: bytes.NewReader(body)})
}

// getAdmin reads /api/ACTION.
func getAdmin[Answer any](ctx context.Context, f *adminFlags, action string, query url.Values) (Answer, error) {
	return callAdmin[Answer](ctx, f, adminCall{method: http.MethodGet, action: action, query: query})
}

type adminCall struct {
	method, action string
	query          url.Values
	body           io.Reader
}

func callAdmin[Answer any](ctx context.Context, f *adminFlags, call adminCall) (answer Answer, err error) {
	body, _, err := f.fetch(ctx, call)
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	return answer, err
}

// fetch returns the whole of a successful answer, so that no part of a broken one is printed.
func (f *adminFlags) fetch(ctx context.Context, call adminCall) (body []byte, header http.Header, err error) {
	base, token, err := f.find()
	if err != nil {
		return nil, nil, err
	}
	target := base.JoinPath("api", call.action)
	target.RawQuery = call.query.Encode()
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	r, err := http.NewRequestWithContext(ctx, call.method, target.String(), call.body)
	if err != nil {
		return nil, nil, err
	}
	r.Header.Set("Authorization", "Bearer "+token)

	// A bare transport sends the token to no proxy, and follows no redirect.
	response, err := new(http.Transport).RoundTrip(r)
	if err != nil {
		return nil, nil, fmt.Errorf("no gateway answers at %s; is it running? (%w)", base.Host, err)
	}
	defer response.Body.Close()
	if response.Header.Get(admin.MarkHeader) == "" {
		return nil, nil, fmt.Errorf("what answers at %s is not noren's admin listener", base.Host)
	}
	if response.StatusCode == http.StatusOK {
		body, err = io.ReadAll(response.Body)
		return body, response.Header, err
	}

	var failure admin.Failure
	_ = json.NewDecoder(response.Body).Decode(&failure)
	switch {
	case response.StatusCode == http.StatusUnauthorized:
		return nil, nil, fmt.Errorf("the admin token is wrong or missing; put it in %s", tokenVariable)
	case failure.Error == "":
		return nil, nil, fmt.Errorf("the admin listener answered %s", response.Status)
	default:
		return nil, nil, errors.New(failure.Error)
	}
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
