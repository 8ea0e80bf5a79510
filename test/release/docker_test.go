package release

import (
	"path/filepath"
	"runtime"
	"testing"

	"github.com/noren/noren/internal/norentest"
)

// buildAsDockerDoes runs the Dockerfile's commands that make files. It returns
// the paths of the two that are copied into the image.
func (s source) buildAsDockerDoes() (binary, licences string) {
	s.Helper()
	dockerfile := read(s.T, filepath.Join(s.dir, "Dockerfile"))
	// An image has none of the user's GOFLAGS, and Go takes an empty value for no value.
	builder := s.with("TARGETOS="+runtime.GOOS, "TARGETARCH="+runtime.GOARCH, "GOFLAGS=-buildvcs=auto")
	builder.run("sh", "-c", find(s.T, dockerfile, `(?m)^RUN (.* go build .*)`))
	builder.run("sh", "-c", find(s.T, dockerfile, `(?m)^RUN (scripts/licences .*)`))
	copiedTo := func(path string) string {
		return filepath.Join(s.dir, find(s.T, dockerfile, `(?m)^COPY --from=build /src/(\S+) `+path))
	}
	return copiedTo("/usr/local/bin/noren"), copiedTo("/usr/share/doc/noren/copyright")
}

func TestDockerfileBuildsAGateway(t *testing.T) {
	source := newSource(t)
	binary, licences := source.buildAsDockerDoes()
	source.expectLicences(read(t, licences), binary)
	expectBuiltFrom(t, binary, source.commit)
	expectLimiting(t, binary)

	// The image has no C library.
	expectText(t, source.run("go", "version", "-m", binary), "CGO_ENABLED=0")
	goVersion := find(t, read(t, filepath.Join(norentest.Checkout(t), "go.mod")), `(?m)^go (\d+\.\d+)`)
	expectText(t, read(t, filepath.Join(norentest.Checkout(t), "Dockerfile")), " golang:"+goVersion+" ")
}
