GOLANGCI_LINT := go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
MODULES := . test bench
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: build dist quick test soak lint bench tools

build:
	CGO_ENABLED=0 go build -trimpath -o noren ./cmd/noren

# TARGETS picks platforms, such as linux/amd64.
dist:
	scripts/dist $(TARGETS)

# The tests that need no server, browser or network.
quick:
	go test -short -vet=off ./...
	go test -C test -short -vet=off ./...

# The whole gate. -short=false overrides GOFLAGS, and vetting is left to lint.
RACE_TEST := -race -short=false -vet=off
test: tools
	go test $(RACE_TEST) ./...
	go test -vet=off ./internal/capacity/simulation
	go test -C test $(RACE_TEST) -count 1 ./...
	go test -C bench $(RACE_TEST) ./...

# SOAKFLAGS takes the flags in test/soak/doc.go.
soak: tools
	go test -C test ./soak -v -count 1 -timeout 30m -duration 10m $(SOAKFLAGS)

# With the settings of build, the linters find its compiled packages in the cache.
lint: export CGO_ENABLED := 0
lint: export GOFLAGS := $(shell go env GOFLAGS) -trimpath
lint:
	for module in $(MODULES); do (cd $$module && go vet ./... && $(GOLANGCI_LINT) run) || exit; done

# BENCH picks benchmarks by name. BENCHFLAGS takes the flags in bench/doc.go.
BENCH := .
bench: PATH := $(PATH):/usr/sbin
bench:
	@scripts/test-tools $(if $(filter Linux,$(shell uname)),wrk h2load)
	go test -run '^$$' -bench '$(BENCH)' -skip Scaling -timeout 1h ./...
	go test -run '^$$' -bench Scaling -cpu 1,2 ./internal/door
	go test -C test -run '^$$' -bench '$(BENCH)' -timeout 1h ./...
	go test -C bench -run 'Simulated' -v -seeds 5 $(BENCHFLAGS)
	go test -C bench -run '^$$' -bench '$(BENCH)' -timeout 2h $(BENCHFLAGS)

tools:
	@scripts/test-tools
