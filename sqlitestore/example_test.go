package sqlitestore_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/noren/noren"
	"github.com/noren/noren/sqlitestore"
)

func Example() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	trial := noren.Limit{Name: "trial", Rate: 1000, Period: &noren.Period{}}

	for range 2 { // as if the program ran twice
		store, err := sqlitestore.Open(filepath.Join(dir, "noren.db"), sqlitestore.Options{})
		if err != nil {
			log.Panic(err)
		}
		d, err := noren.New(store).Allow(context.Background(), trial, "acme")
		fmt.Println(d.Remaining, errors.Join(err, store.Close()))
	}
	// Output:
	// 999 <nil>
	// 998 <nil>
}
