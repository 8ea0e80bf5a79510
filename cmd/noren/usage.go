package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/observe/admin"
)

const keyHelp = `

KEY is as the access log shows it: an address, a client's name, and so on. For a
header, cookie or query key, give the value itself. A key of several parts takes
an argument for each, and a global limit none.

This asks the running gateway, so the config needs an admin listener.`

func usageCommand() *cobra.Command {
	return keyCommand(&cobra.Command{
		Use: "usage LIMIT KEY", Short: "Show how one key stands under a limit",
		Long:    "Show how one key stands under a limit. It spends nothing." + keyHelp,
		Example: "  noren usage monthly acme\n  noren usage --json per-ip 203.0.113.7",
	}, "")
}

func resetCommand() *cobra.Command {
	return keyCommand(&cobra.Command{
		Use: "reset LIMIT KEY", Short: "Give one key its whole allowance back, and lift its ban",
		Long:    "Give one key its whole allowance back, and lift its ban." + keyHelp,
		Example: "  noren reset failed-logins 203.0.113.7",
	}, "Reset. ")
}

func keyCommand(cmd *cobra.Command, done string) *cobra.Command {
	file := addConfigFlag(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	plan := cmd.Flags().String("plan", "", "the `plan` whose numbers to show, if the gateway does not know the key's owner")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("give a limit and a key, as in: %s per-ip 203.0.113.7", cmd.CommandPath())
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := file.load()
		if err != nil {
			return err
		}
		standing, err := askAdmin(cmd.Context(), c.Admin, cmd.Name(), admin.KeyRequest{Limit: args[0], Key: strings.Join(args[1:], " "), Plan: *plan})
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), standing)
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), done+describeStanding(standing))
		return err
	}
	return cmd
}

func printJSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func askAdmin(ctx context.Context, where config.Admin, action string, key admin.KeyRequest) (standing engine.Standing, err error) {
	if where.Listen == "" {
		return standing, errors.New(`the config has no admin listener; add admin: {listen: "` + config.DefaultAdminListen + `"} and restart the gateway`)
	}
	host, port, _ := net.SplitHostPort(where.Listen)
	if addr, _ := netip.ParseAddr(host); addr.IsUnspecified() {
		host = ""
	}
	address := net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port)
	body, _ := json.Marshal(key)
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+"/api/"+action, bytes.NewReader(body))
	if err != nil {
		return standing, err
	}
	r.Header.Set("Authorization", "Bearer "+where.Token)
	response, err := new(http.Transport).RoundTrip(r)
	if err != nil {
		return standing, fmt.Errorf("no gateway answers at %s; is it running with this config?", address)
	}
	defer response.Body.Close()
	var answer struct {
		engine.Standing
		admin.Failure
	}
	if json.NewDecoder(response.Body).Decode(&answer) != nil || answer.Name+answer.Error == "" {
		return standing, fmt.Errorf("what answers at %s is not noren's admin listener", address)
	}
	if answer.Error != "" {
		return standing, errors.New(answer.Error)
	}
	return answer.Standing, nil
}

func describeStanding(s engine.Standing) string {
	who := s.Key
	if s.Plan != "" {
		who += " (plan " + s.Plan + ")"
	}
	if s.Figures == nil {
		return who + " is unlimited under " + s.Name + "."
	}
	text := fmt.Sprintf("%s has used %d of %d under %s, and has %d left.", who, s.Used, s.Limit, s.Name, s.Remaining)
	if s.Banned {
		text += " It is banned."
	}
	if s.Reset != 0 && (s.Used > 0 || s.Banned) {
		text += " Whole again at " + time.Unix(s.Reset, 0).Format(time.RFC3339) + "."
	}
	return text
}
