package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/noren/noren/internal/tool/importer/nginx"
)

type importNginxOptions struct{ nginx.Options }

func importNginxCommand() *cobra.Command {
	var o importNginxOptions
	cmd := &cobra.Command{
		Use:   "nginx FILE...",
		Short: "Translate nginx's limit_req and limit_conn",
		Long: `Translate nginx's limit_req and limit_conn, with the servers, locations and
upstreams that they apply to.

A file is a whole nginx.conf, a part of an http or server block, or the output of
nginx -T; - is the standard input. Includes are followed, from the folder of the
first file.

` + importStatusHelp,
		Example: `  noren import nginx /etc/nginx/nginx.conf > noren.yaml
  sudo nginx -T | noren import nginx --limits-only - > noren.yaml
  noren import nginx --upstream http://127.0.0.1:9001 zones.conf site.conf`,
		RunE: o.run,
	}
	cmd.Flags().StringVar(&o.Upstream, "upstream", "", "the `URL` for requests that reach no proxy_pass")
	cmd.Flags().StringVar(&o.Listen, "listen", "", "import the servers on this `PORT` or address (default: the one with the most limits)")
	cmd.Flags().BoolVar(&o.LimitsOnly, "limits-only", false, "print only the limits, for an nginx that stays and asks noren")
	return cmd
}

func (o *importNginxOptions) run(cmd *cobra.Command, paths []string) error {
	if len(paths) == 0 {
		return errors.New("name a file, as in: noren import nginx /etc/nginx/nginx.conf")
	}
	if o.LimitsOnly && o.Upstream != "" {
		return errors.New("--upstream has no effect with --limits-only, where nginx goes on forwarding; remove one")
	}
	o.Stdin = cmd.InOrStdin()
	result, err := nginx.Import(paths, o.Options)
	if err != nil {
		return err
	}
	return printImport(cmd, result)
}
