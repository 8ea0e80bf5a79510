package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/noren/noren/internal/tool/importer/nginx"
)

type importNginxOptions struct {
	upstream string
}

func importNginxCommand() *cobra.Command {
	var o importNginxOptions
	cmd := &cobra.Command{
		Use:   "nginx FILE...",
		Short: "Translate nginx's limit_req and limit_conn",
		Long: `Translate nginx's limit_req and limit_conn, with the servers, locations and
upstreams that they apply to.

A file is a whole nginx.conf, or a part of an http or server block. Includes are
followed, from the folder of the first file.`,
		Example: `  noren import nginx /etc/nginx/nginx.conf > noren.yaml
  noren import nginx --upstream http://127.0.0.1:9001 zones.conf site.conf`,
		RunE: o.run,
	}
	cmd.Flags().StringVar(&o.upstream, "upstream", "", "the `URL` for requests that reach no proxy_pass")
	return cmd
}

func (o *importNginxOptions) run(cmd *cobra.Command, paths []string) error {
	if len(paths) == 0 {
		return errors.New("name a file, as in: noren import nginx /etc/nginx/nginx.conf")
	}
	result, err := nginx.Import(paths, o.upstream)
	if err != nil {
		return err
	}
	return printImport(cmd, result)
}
