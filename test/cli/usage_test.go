package cli

import (
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/noren/noren/internal/norentest"
	"github.com/noren/noren/internal/redistest"
)

func TestUsageAndResetAskTheRunningGateway(t *testing.T) {
	t.Parallel()
	path := norentest.WriteConfig(t, "upstream: "+norentest.Upstream(t, func(*http.Request) {})+`
admin: {listen: "127.0.0.1:`+redistest.FreePort()+`", token: a-long-admin-token}
limits: [{name: per-ip, rate: 2/1h}]`)
	says := func(want string, args ...string) {
		t.Helper()
		if got, _ := norentest.Run(t, append(args, "-c", path)...); !strings.Contains(got, want) {
			t.Errorf("%v: got %q, want %q", args, got, want)
		}
	}
	says("no gateway answers", "usage", "per-ip", "127.0.0.1")
	p := norentest.Launch(t, "serve", "-c", path)
	p.Expect("200 200 429", "/")
	says("127.0.0.1 has used 2 of 2 under per-ip", "usage", "per-ip", "127.0.0.1")
	says("per-ip", "usage", "perip", "127.0.0.1")
	says("Reset. 127.0.0.1 has used 0 of 2", "reset", "per-ip", "127.0.0.1")
	p.Expect("200 200 429", "/")
}

func TestTheCommandsForSupportNeedOnlyTheAdminToken(t *testing.T) {
	t.Parallel()
	const token = "a-long-admin-token"
	address := "127.0.0.1:" + redistest.FreePort()
	path := norentest.WriteConfig(t, "upstream: "+norentest.Upstream(t, func(*http.Request) {})+`
admin: {listen: "`+address+`", token: "${OUR_TOKEN}"}
api_key: "query:key"
clients: {acme: {keys: ["${ACME_KEY}"], plan: pro}}
limits: [{name: calls, key: client, quota: 1/lifetime, plans: {pro: {quota: 2/lifetime, overage: 50%}}}]`)
	command := func(variable string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), norentest.Binary(t), args...)
		cmd.Env = strings.Fields(variable)
		cmd.Stdin = strings.NewReader("\ufeffacme-key\r\n")
		return cmd
	}
	p := norentest.StartServer(t, command("ACME_KEY=acme-key OUR_TOKEN="+token, "serve", "-c", path, "--listen", "127.0.0.1:0"))
	saysWith := func(variable, want, args string) {
		t.Helper()
		if got, _ := command(variable, strings.Fields(args)...).CombinedOutput(); !strings.Contains(string(got), want) {
			t.Errorf("%s: got %q, want %q", args, got, want)
		}
	}
	says := func(want, args string) {
		t.Helper()
		saysWith("NOREN_ADMIN_TOKEN="+token, want, args+" --admin "+address)
	}

	saysWith("", "put it in NOREN_ADMIN_TOKEN", "blocks --admin "+address)
	saysWith("", "is not noren's admin listener", "blocks --admin "+p.URL)
	saysWith("OUR_TOKEN="+token, "Nothing is blocked.", "blocks -c "+path)
	saysWith("NOREN_ADMIN_TOKEN="+token, "Nothing is blocked.", "blocks -c "+path)

	says("Nothing to reset. acme (plan pro) has used 0 of 2", "reset calls acme")
	p.Expect("200 200 200 429", "/?key=acme-key")
	says("Granted. acme (plan pro) has used 3 of 1002 under calls, and has 999 left. That includes 1000 granted. It may use 1 more as overage.", "grant calls acme 1k --id 7")
	says("that ID has been granted before", "grant calls acme 1k --id 7")
	says("acme,pro,,,2,1000,3,1,0,false\n", "report calls --csv")
	says("acme  pro   -      -    2      1,000    3     1        0          false\n", "report calls")
	says("Some rows are not final", "report calls --csv --period "+time.Now().UTC().Format(time.RFC3339))
	says("No key has used calls in that period.", "report calls --period last")

	says("--period is empty", "report calls --period=")
	says("--id is empty", "grant calls acme 5 --id=")
	says("--for is empty", "block client acme --for=")
	says("give a limit, a key and an amount", "grant calls acme")
	if got, _ := norentest.Run(t, "block", "key", "-", "--admin", address); !strings.Contains(got, "standard input is empty") {
		t.Errorf("a block of nothing: got %q", got)
	}

	says("Blocked key sha256:", "block key - --for 24h")
	p.Expect("403", "/?key=acme-key")
	says(" until 20", "blocks")
	says("Unblocked key sha256:", "unblock key acme-key")
	p.Expect("200", "/?key=acme-key")
}
