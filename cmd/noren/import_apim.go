package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/tool/importer/apim"
)

type importAPIMOptions struct {
	upstream   string
	tier       string
	limitsOnly bool
}

func importAPIMCommand() *cobra.Command {
	var o importAPIMOptions
	cmd := &cobra.Command{
		Use:   "apim FILE...",
		Short: "Translate Azure API Management policies",
		Long: `Translate Azure API Management's limits on rates, quotas, tokens and concurrency
into one config. Each FILE is a policy document or a fragment of one.

` + importStatusHelp,
		Example: `  noren import apim --upstream http://127.0.0.1:9001 policy.xml > noren.yaml
  noren import apim --tier v2 global.xml product.xml`,
		RunE: o.run,
	}
	cmd.Flags().StringVar(&o.upstream, "upstream", "", "the `URL` of your API")
	cmd.Flags().StringVar(&o.tier, "tier", string(apim.Classic), "Azure's `TIER`: classic slides a window, v2 fills a token bucket")
	cmd.Flags().BoolVar(&o.limitsOnly, "limits-only", false, "leave the other policies to Azure, which stays in front")
	return cmd
}

func (o *importAPIMOptions) run(cmd *cobra.Command, paths []string) error {
	if len(paths) == 0 {
		return errors.New("name a policy file, as in: noren import apim policy.xml")
	}
	options := apim.Options{Tier: apim.Tier(o.tier), LimitsOnly: o.limitsOnly}
	if options.Tier != apim.Classic && options.Tier != apim.V2 {
		return fmt.Errorf("--tier %q: use classic or v2", o.tier)
	}
	if cmd.Flags().Changed("upstream") {
		upstream, err := config.ParseUpstream(o.upstream)
		if err != nil {
			return fmt.Errorf("--upstream: %w", err)
		}
		options.Upstream = upstream
	}
	var files []apim.File
	for _, path := range paths {
		file, err := readPolicyFile(path)
		if err != nil {
			return err
		}
		files = append(files, file)
	}
	return printImport(cmd, apim.Import(files, options))
}

func readPolicyFile(path string) (apim.File, error) {
	const maxBytes = 1 << 20
	file, err := os.Open(path)
	if err != nil {
		return apim.File{}, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if len(content) > maxBytes {
		return apim.File{}, fmt.Errorf("%s is over 1 MiB, too large for a policy document", path)
	}
	return apim.File{Name: path, Content: content}, err
}
