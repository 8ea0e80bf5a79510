package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/tool/explain"
)

func explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain URL",
		Short: "Show which route, identity and limits a request gets",
		Long: `Show which route, identity and limits a request gets, and why not the others.
The request is not sent and no counter is touched. A key or a token is checked
as the gateway would, which may ask the client lookup or fetch the JWKS.`,
		Example: `  noren explain /orders/42
  noren explain -X POST -H 'X-API-Key: demo' --ip 203.0.113.7 https://api.example.com/orders`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("give one URL or path, as in: noren explain /orders/42")
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	file := addConfigFlag(cmd)
	method := cmd.Flags().StringP("request", "X", http.MethodGet, "the request's `method`")
	headers := cmd.Flags().StringArrayP("header", "H", nil, "a header, as `'Name: value'`; may be repeated")
	ip := cmd.Flags().String("ip", "127.0.0.1", "the `address` that connects")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r, err := describedRequest(*method, args[0], *ip, *headers)
		if err != nil {
			return err
		}
		c, err := file.load()
		if err != nil {
			return err
		}
		explanation, err := explain.Request(cmd.Context(), c, r)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), explanation)
		}
		return explanation.Print(cmd.OutOrStdout())
	}
	return cmd
}

func describedRequest(method, url, ip string, lines []string) (*request.Request, error) {
	peer, err := netip.ParseAddr(ip)
	if err != nil {
		return nil, fmt.Errorf("--ip %q is not an IP address", ip)
	}
	header := http.Header{}
	for _, line := range lines {
		name, value, ok := strings.Cut(line, ":")
		if !ok {
			return nil, errors.New("write a header as -H 'Name: value'")
		}
		header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	if !strings.HasPrefix(url, "/") && !strings.Contains(url, "://") {
		url = "http://" + url
	}
	url, _, _ = strings.Cut(url, "#")
	host, target := request.SplitURL(url)
	return &request.Request{
		Method: strings.ToUpper(method), Host: cmp.Or(header.Get("Host"), host, "localhost"),
		Target: target, Header: header, Peer: peer,
	}, nil
}
