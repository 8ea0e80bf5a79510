package release

import (
	"path/filepath"
	"runtime"
	"testing"

	"github.com/noren/noren/internal/norentest"
)

// buildAsDockerDoes runs the Dockerfile's build command, and returns the file that it copies into the image.
func (s source) buildAsDockerDoes() string {
	s.Helper()
	dockerfile := read(s.T, filepath.Join(s.dir, "Dockerfile"))
	// An image has none of the user's GOFLAGS, and Go takes an empty value for no value.
	s.with("TARGETOS="+runtime.GOOS, "TARGETARCH="+runtime.GOARCH, "GOFLAGS=-buildvcs=auto").
		run("sh", "-c", find(s.T, dockerfile, `(?m)^RUN (.* go build .*)`))
	return filepath.Join(s.dir, find(s.T, dockerfile, `(?m)^COPY --from=build /src/(\S+)`))
}

func TestDockerfileBuildsAGateway(t *testing.T) {
	source := newSource(t)
	binary := source.buildAsDockerDoes()
	expectBuiltFrom(t, binary, source.commit)
	expectLimiting(t, binary)

	// The image has no C library.
	expectText(t, source.run("go", "version", "-m", binary), "CGO_ENABLED=0")
	goVersion := find(t, read(t, filepath.Join(norentest.Checkout(t), "go.mod")), `(?m)^go (\d+\.\d+)`)
	expectText(t, read(t, filepath.Join(norentest.Checkout(t), "Dockerfile")), " golang:"+goVersion+" ")
}
