package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/tool/explain"
)

type explainOptions struct {
	config  configFlag
	method  string
	headers []string
	data    string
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
  noren explain -X POST -H 'X-API-Key: demo' --ip 203.0.113.7 https://api.example.com/orders
  noren explain -H 'Authorization: Bearer demo' -d @call.json /v1/chat/completions`,
		Args:              requireOneArg("give one URL or path, as in: noren explain /orders/42"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              o.run,
	}
	o.config.addTo(cmd)
	cmd.Flags().StringVarP(&o.method, "request", "X", "", "the request's `method` (default GET, or POST with --data)")
	cmd.Flags().StringVarP(&o.data, "data", "d", "", "the request's `body`, or @FILE, or @- for standard input")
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
	if err := o.addBody(r, cmd.InOrStdin()); err != nil {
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
		Method: cmp.Or(strings.ToUpper(o.method), http.MethodGet),
		Host:   cmp.Or(header.Get("Host"), host, "localhost"),
		Target: target,
		Header: header,
		Peer:   peer,
	}, nil
}

// addBody gives r the body of --data, if there is one.
func (o *explainOptions) addBody(r *request.Request, stdin io.Reader) (err error) {
	data := []byte(o.data)
	switch path, isFile := strings.CutPrefix(o.data, "@"); {
	case o.data == "":
		return nil
	case o.data == "@-":
		data, err = io.ReadAll(stdin)
	case isFile:
		data, err = os.ReadFile(path)
	}
	if err != nil {
		return fmt.Errorf("--data: %w", err)
	}
	if o.method == "" {
		r.Method = http.MethodPost
	}
	explain.AddBody(r, data)
	return nil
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
