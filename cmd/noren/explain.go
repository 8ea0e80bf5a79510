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

type explainOptions struct {
	config  configFlag
	method  string
	headers []string
	ip      string
	asJSON  bool
}

func explainCommand() *cobra.Command {
	var o explainOptions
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
		RunE:              o.run,
	}
	o.config.addTo(cmd)
	cmd.Flags().StringVarP(&o.method, "request", "X", http.MethodGet, "the request's `method`")
	cmd.Flags().StringArrayVarP(&o.headers, "header", "H", nil, "a header, as `'Name: value'`; may be repeated")
	cmd.Flags().StringVar(&o.ip, "ip", "127.0.0.1", "the `address` that connects")
	cmd.Flags().BoolVar(&o.asJSON, "json", false, "print JSON")
	return cmd
}

func (o *explainOptions) run(cmd *cobra.Command, args []string) error {
	r, err := o.buildRequest(args[0])
	if err != nil {
		return err
	}
	c, err := o.config.load()
	if err != nil {
		return err
	}
	explanation, err := explain.Request(cmd.Context(), c, r)
	if err != nil {
		return err
	}
	if o.asJSON {
		return printJSON(cmd.OutOrStdout(), explanation)
	}
	return explanation.Print(cmd.OutOrStdout())
}

// buildRequest returns the request that the flags describe. The URL may lack its
// scheme, or be just a path.
func (o *explainOptions) buildRequest(url string) (*request.Request, error) {
	peer, err := netip.ParseAddr(o.ip)
	if err != nil {
		return nil, fmt.Errorf("--ip %q is not an IP address", o.ip)
	}
	header, err := parseHeaders(o.headers)
	if err != nil {
		return nil, err
	}
	if !strings.HasPrefix(url, "/") && !strings.Contains(url, "://") {
		url = "http://" + url
	}
	url, _, _ = strings.Cut(url, "#")
	host, target := request.SplitURL(url)
	return &request.Request{
		Method: strings.ToUpper(o.method),
		Host:   cmp.Or(header.Get("Host"), host, "localhost"),
		Target: target,
		Header: header,
		Peer:   peer,
	}, nil
}

func parseHeaders(lines []string) (http.Header, error) {
	header := http.Header{}
	for _, line := range lines {
		name, value, ok := strings.Cut(line, ":")
		if !ok {
			return nil, errors.New("write a header as -H 'Name: value'")
		}
		header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	return header, nil
}
