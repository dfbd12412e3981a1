package pmda_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"pmdaib/pmda"
)

// An instance keeps its number when the agent starts again and meets the
// instances in another order.
func ExampleCache() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "251.0") // An agent gets this from Config.CachePath.

	for _, names := range [][]string{{"red", "green"}, {"blue", "green"}} {
		cache, err := pmda.LoadCache(path)
		if err != nil {
			log.Panic(err)
		}
		for _, name := range names {
			number, err := cache.Number(name)
			if err != nil {
				log.Panic(err)
			}
			fmt.Println(number, name)
		}
		err = cache.Save()
		if err != nil {
			log.Panic(err)
		}
	}
	// Output:
	// 0 red
	// 1 green
	// 2 blue
	// 1 green
}
