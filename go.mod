module github.com/noren/noren

go 1.26.0

require (
	github.com/dunglas/httpsfv v1.1.2
	go.yaml.in/yaml/v4 v4.0.0
	golang.org/x/net v0.65.0
)

require (
	github.com/spf13/cobra v1.10.2
	golang.org/x/text v0.45.0
)

require (
	github.com/inconshreveable/mousetrap v1.1.0 // indirect
	github.com/spf13/pflag v1.0.9 // indirect
)
