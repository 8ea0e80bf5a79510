module github.com/noren/noren

go 1.26
