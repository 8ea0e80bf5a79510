package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const lookedUp = "client_lookup: {url: 'http://127.0.0.1:9003'}\n"

func clientOn(plan string) string { return fmt.Sprintf("clients: {a: {keys: [k], plan: %q}}\n", plan) }

func limitFor(plan string) string {
	return fmt.Sprintf("limits: [{name: a, rate: 1/s, plans: {%q: 2/s}}]\n", plan)
}

func TestAClientsPlanThatNearlyMatchesIsAProblem(t *testing.T) {
	for typed, meant := range map[string]string{
		"por": "pro", "Pro_": "pro", "pr0": "pro", "proo": "pro", "enterprize": "enterprise", "proffesional": "professional",
		"pro plus": "pro-plus", "tier_1": "tier1", "teir2": "tier2", "acme-gld": "acme-gold", "базовй": "базовый",
	} {
		problems := problemsOf(t, upstreamLine+clientOn(typed)+limitFor(meant))
		want := fmt.Sprintf("did you mean %q, as at noren.yaml:3?", meant)
		if len(problems) != 1 || problems[0].Line != 2 || !strings.Contains(problems[0].Message, want) {
			t.Errorf("%s: got %v, want line 2: %s", typed, problems, want)
		}
	}
}

func TestAMisspeltPlanIsFoundWhereverItStands(t *testing.T) {
	const secondLimit = "limits:\n  - {name: a, rate: 1/s, plans: {acme: 2/s}}\n  - {name: b, rate: 1/s, "
	expectOneProblem(t, map[string]string{
		clientOn("pro") + limit("rate: 1/s, plans: {por: 2/s}"):                             `plan "por": did you mean "pro"`,
		clientOn("pro") + limit("rate: 1/s, match: {plan: por}"):                            `plan "por": did you mean "pro"`,
		clientOn("pro") + limit("rate: 1/s, except: {plan: [free, por]}"):                   `plan "por": did you mean "pro"`,
		clientOn("pro") + "limits: []\nroutes: [{match: {plan: por}}]":                      `plan "por": did you mean "pro"`,
		clientOn("acme") + secondLimit + "plans: {amce: 2/s}}":                              `plan "amce": did you mean "acme"`,
		lookedUp + secondLimit + "plans: {amce: 2/s}}":                                      `plan "amce": did you mean "acme"`,
		lookedUp + secondLimit + "except: {plan: amce}}":                                    `plan "amce": did you mean "acme"`,
		lookedUp + limit("rate: 1/s, plans: {anonymus: 2/s}"):                               `did you mean "anonymous"?`,
		limit("rate: 1/s, plans: {anonymus: 2/s}"):                                          `did you mean "anonymous"?`,
		limitFor("acme") + "clients:\n  a: {keys: [k], plan: amce}":                         "list both under one limit's plans",
		limitFor("pro") + "clients: {a: &c {keys: [k], plan: por}, b: {<<: *c, keys: [l]}}": "named 2 times",
	})
}

func TestAMisspeltPlanInTheClientsFileIsFoundThere(t *testing.T) {
	path := filepath.Join(t.TempDir(), "clients.yaml")
	if err := os.WriteFile(path, []byte("a: {keys: [k], plan: PRO}\nb: {keys: [l], plan: por}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	problems := problemsOf(t, upstreamLine+"clients: "+path+"\n"+limitFor("Pro"))
	if len(problems) != 1 || problems[0].File != path || problems[0].Line != 2 {
		t.Errorf("got %v, want line 2 of the clients file", problems)
	}
}

func TestPlansThatDifferOnPurposeAreLegal(t *testing.T) {
	configs := []string{
		// Listed together.
		clientOn("pros") + limit("rate: 1/s, plans: {pro: 2/s, pros: default}"),
		lookedUp + limit("rate: 1/s, match: {plan: [pro, pros]}"),
		// Each has a client and a limit.
		"clients: {a: {keys: [k], plan: pro}, b: {keys: [l], plan: pros}}\n" + limit("rate: 1/s, plans: {pro: 2/s}, except: {plan: pros}"),
		// Neither makes a difference.
		"clients: {a: {keys: [k], plan: free}, b: {keys: [l], plan: fre}}\n" + limitFor("pro"),
	}
	for heldByClient, named := range map[string]string{
		"free": "pro", "PRO": "pro", "tier1": "tier2", "tier10": "tier1", "pro2": "pro", "pro": "pro+", "plan-a": "plan-b", "s": "m",
		"pro-eu": "pro-us", "pro-v2": "pro", "lite": "elite", "internal": "external", "unverified": "verified", "10k": "100k", "team": "test",
		"unregistered": "registered", "xlarge": "large", "xl": "xxl", "tier-ii": "tier-iii", "高级版": "初级版",
	} {
		configs = append(configs, clientOn(heldByClient)+limitFor(named))
	}
	for _, text := range configs {
		if _, err := Parse("noren.yaml", []byte(upstreamLine+text)); err != nil {
			t.Errorf("%v\nin:\n%s", err, text)
		}
	}
}

func BenchmarkLoadingManyClients(b *testing.B) {
	for name, client := range map[string]string{
		"no plans":    "  c%d: {keys: [k%[1]d], group: pro}\n",
		"one plan":    "  c%d: {keys: [k%[1]d], plan: pro}\n",
		"a plan each": "  c%d: {keys: [k%[1]d], plan: deal-%[1]x}\n",
	} {
		text := []byte(upstreamLine + limit("rate: 1/s, plans: {pro: 2/s, team: 3/s, enterprise: 4/s}") + "\nclients:\n" + repeated(maxClients, client))
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := Parse("noren.yaml", text); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
