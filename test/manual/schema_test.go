package manual

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/norentest"
)

// printedSchema compiles what "noren schema" prints, which also checks it against its draft.
func printedSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(run(t, norentest.Binary(t), "schema")))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("noren.schema.json", document); err != nil {
		t.Fatal(err)
	}
	schema, err := compiler.Compile("noren.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

// validate checks a config as an editor does: as the JSON that its YAML stands for.
func validate(t *testing.T, schema *jsonschema.Schema, text string) error {
	t.Helper()
	var parsed any
	if err := yaml.Unmarshal([]byte(text), &parsed); err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	encoded, err := json.Marshal(parsed)
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(encoded))
	if err != nil {
		t.Fatal(err)
	}
	return schema.Validate(document)
}

func TestEveryConfigFitsTheSchema(t *testing.T) {
	schema := printedSchema(t)
	for _, text := range append(blocks(t, "yaml"), read(t, "examples/*.yaml", "packaging/noren.yaml")...) {
		if err := validate(t, schema, text); err != nil {
			t.Errorf("%v\nin:\n%s", err, text)
		}
	}
}

func TestTheSchemaAndTheLoaderAgree(t *testing.T) {
	schema := printedSchema(t)
	t.Setenv("SWITCH", "true")
	t.Setenv("ALGORITHM", "fixed_window")
	const client = "clients: {acme: {keys: 12345, plan: pro}}\n"
	for text, isValid := range map[string]bool{
		// Shorthands, variables and merges
		"capacity: auto":  true,
		"capacity: 50":    true,
		"capacity: off":   true,
		"capacity: false": true,
		"capacity: {except: [{path: /up}], wait: 2s}":                                                true,
		"limits: {name: 1, concurrency: 10k, key: [ip, path], match: {method: GET}}":                 true,
		"limits: []\nlisten: 8080\nheaders: draft-8\naccess_log: false\nfast_lane: no":               true,
		"limits: []\nstore: {redis: {cluster: 'a:1', tls: true}}":                                    true,
		"limits: []\nstore: {redis: 'redis://a'}\nroutes: {name: all}":                               true,
		"limits: [{name: a, rate: 1/s, dry_run: '${SWITCH}', algorithm: '${ALGORITHM}'}]":            true,
		"limits: [&a {name: a, rate: 1/s, cost: 2, count_if: {status: 401}}, {<<: *a, name: b}]":     true,
		client + "limits: {name: a, concurrency: 1, plans: {pro: 5, anonymous: unlimited}}":          true,
		client + "limits: {name: a, quota: 1/day, starts: 2026-01-15, plans: {pro: {quota: 2/day}}}": true,

		// Mistakes
		"limts: []":                                                      false,
		"capacity: [auto]":                                               false,
		"capacity: {except: {model: a}}":                                 false,
		"limits: [{rate: 1/s}]":                                          false,
		"limits: [{name: a, rate: 100}]":                                 false,
		"limits: [{name: a, rate: 1/s, algorithm: sliding}]":             false,
		"limits: [{name: a, rate: 1/s, match: [{paths: /a}]}]":           false,
		"limits: []\nfast_lane: maybe":                                   false,
		"limits: []\nshutdown_timeout: 30":                               false,
		"limits: []\nstore: {redis: {url: 'redis://a', tls: {pem: a}}}":  false,
		client + "limits: {name: a, rate: 1/s, plans: {pro: {ban: 1h}}}": false,
	} {
		text += "\nupstream: http://127.0.0.1:9001\n"
		if _, err := config.Parse("noren.yaml", []byte(text)); (err == nil) != isValid {
			t.Errorf("the loader says %v of:\n%s", err, text)
		}
		if err := validate(t, schema, text); (err == nil) != isValid {
			t.Errorf("the schema says %v of:\n%s", err, text)
		}
	}
}
