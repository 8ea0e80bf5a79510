GOLANGCI_LINT := go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

.PHONY: build test lint bench

build:
	CGO_ENABLED=0 go build -trimpath -o noren ./cmd/noren

test:
	go test -race ./...

lint:
	go vet ./...
	$(GOLANGCI_LINT) run

bench:
	go test -run '^$$' -bench . ./...
