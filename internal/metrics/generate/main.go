// Command generate writes the files that follow from the metric table into the
// source tree given as its argument.
package main

import (
	"log"
	"os"
	"path/filepath"

	"pmdaib/internal/metrics"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generate TREE")
	}
	for name, content := range metrics.GeneratedFiles() {
		if err := os.WriteFile(filepath.Join(os.Args[1], name), []byte(content), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
