GOLANGCI_LINT := go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: build test lint bench tools

build:
	CGO_ENABLED=0 go build -trimpath -o noren ./cmd/noren

test: tools
	go test -race ./...

lint:
	go vet ./... && $(GOLANGCI_LINT) run
	cd bench && go vet ./... && $(GOLANGCI_LINT) run

bench:
	@scripts/test-tools nginx
	go test -run '^$$' -bench . ./...
	cd bench && go test -run '^$$' -bench . ./...

tools:
	@scripts/test-tools
