package config

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
)

// Load reads the configuration at path. Its error is an [*Invalid].
func Load(path string) (*Config, error) { return newLoader().loadFile(path) }

// LoadForMiddleware is [Load] for a program that is its own upstream.
func LoadForMiddleware(path string) (*Config, error) {
	l := newLoader()
	l.forMiddleware = true
	return l.loadFile(path)
}

func (l *loader) loadFile(path string) (*Config, error) {
	content, err := l.readFile(path)
	if err != nil {
		l.report(path, 0, "cannot read the config: "+err.Error())
		return nil, &l.Invalid
	}
	stateFile := strings.TrimSuffix(path, filepath.Ext(path)) + ".db"
	return l.load(path, content, stateFile)
}

// Parse is [Load] for content that is not in a file, and so has no state file
// beside it.
func Parse(name string, content []byte) (*Config, error) {
	return newLoader().load(name, content, "")
}

func (l *loader) load(path string, content []byte, stateFile string) (*Config, error) {
	rd := &reader{Config: defaults(), planUses: newPlanUses(), isFile: stateFile != ""}
	rd.Store.Path = stateFile
	if top, ok := l.parse(path, content, "the config"); ok {
		rd.read(top)
	}
	if len(l.Problems) > 0 {
		slices.SortStableFunc(l.Problems, func(a, b Problem) int {
			return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
		})
		return nil, &l.Invalid
	}
	rd.Files = l.Files
	return rd.Config, nil
}
