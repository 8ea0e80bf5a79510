package release

import (
	"debug/buildinfo"
	"path/filepath"
	"strings"
)

// expectLicences checks that a text has the whole licences of noren, of Go, and of
// every module that the binary itself says it holds.
func (s source) expectLicences(text, binary string) {
	s.Helper()
	build, err := buildinfo.ReadFile(binary)
	must(s.T, err)
	modules := []string{module}
	for _, dependency := range build.Deps {
		modules = append(modules, dependency.Path)
	}
	folders := s.run("go", append([]string{"list", "-m", "-f", "{{.Dir}}"}, modules...)...)
	for folder := range strings.SplitSeq(folders, "\n") {
		licences, _ := filepath.Glob(filepath.Join(folder, "LICEN[CS]E*"))
		if len(licences) == 0 {
			s.Errorf("%s has no licence", folder)
		}
		notices, _ := filepath.Glob(filepath.Join(folder, "NOTICE*"))
		for _, path := range append(licences, notices...) {
			if !strings.Contains(text, read(s.T, path)) {
				s.Errorf("the licences lack %s", path)
			}
		}
	}
	find(s.T, text, `=== Go =+\n\n(Copyright .*The Go Authors)`)
	find(s.T, text, `=== (\S+/go-jose/v\d+/json/LICENSE) ===`) // one inside a module
}
