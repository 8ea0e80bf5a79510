package internal_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/noren/noren"

// layers go from the bottom up. A package may import from its own layer and from
// those below. A folder stands for the packages under it too.
var layers = []struct{ name, folders string }{
	{"counting", ". internal/counter internal/usage internal/records internal/nowait"},
	{"messages", "internal/request internal/body internal/jsonscan internal/llm internal/money internal/keyed internal/header internal/rpc internal/meter internal/model internal/identity internal/block internal/report internal/calendar internal/diagnostics"},
	{"libraries", "sqlitestore redisstore storetest pace internal/network internal/upstream internal/capacity"},
	{"rules", "internal/rule"},
	{"engine", "internal/engine"},
	{"config", "internal/config internal/storage internal/notify internal/background"},
	{"observation", "internal/observe"},
	{"doors", "internal/door"},
	{"services", "internal/server httplimit policy"},
	{"tools", "internal/tool cmd"},
}

func TestNoPackageImportsFromALayerAboveItsOwn(t *testing.T) {
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"/...") {
		paths := slices.DeleteFunc(strings.Fields(line), isForeign)
		importer, imports := paths[0], paths[1:]
		if len(imports) == 0 {
			continue
		}
		own := layerOf(t, importer)
		for _, imported := range imports {
			if other := layerOf(t, imported); other > own {
				t.Errorf("%s (%s) imports %s (%s)", importer, layers[own].name, imported, layers[other].name)
			}
		}
	}
}

func TestSmallPackagesLinkNothingHeavy(t *testing.T) {
	for pkg, allowed := range map[string][]string{
		module:                nil,
		module + "/storetest": nil,
		module + "/pace":      {"github.com/dunglas/httpsfv", "github.com/hashicorp/golang-lru"},
		module + "/httplimit": {"github.com/dunglas/httpsfv", "github.com/hashicorp/golang-lru", "golang.org/x/", "github.com/aws/"},
	} {
		for _, linked := range goList(t, "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", pkg) {
			isAllowed := slices.ContainsFunc(allowed, func(prefix string) bool { return strings.HasPrefix(linked, prefix) })
			if isForeign(linked) && !isAllowed {
				t.Errorf("%s links %s", pkg, linked)
			}
		}
	}
}

func isForeign(importPath string) bool { return !strings.HasPrefix(importPath, module) }

func layerOf(t *testing.T, importPath string) int {
	t.Helper()
	for i, layer := range layers {
		for folder := range strings.FieldsSeq(layer.folders) {
			isRoot := folder == "." && importPath == module
			if isRoot || strings.HasPrefix(importPath+"/", module+"/"+folder+"/") {
				return i
			}
		}
	}
	t.Fatalf("%s is in no layer", importPath)
	return 0
}

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...).Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(output)), "\n")
}
