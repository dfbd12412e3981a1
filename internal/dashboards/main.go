// Dashboards writes the Grafana dashboards into a folder. It is a program of its
// own, so that Grafana's SDK stays out of the agent.
package main

//go:generate go run . ../../pcp/grafana

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: dashboards FOLDER")
	}
	for _, b := range []board{fabricBoard(), linkBoard(), hostBoard(), jobBoard()} {
		if err := write(os.Args[1], b); err != nil {
			log.Fatal(err)
		}
	}
}

func write(folder string, b board) error {
	built, err := b.build()
	if err != nil {
		return fmt.Errorf("%s: %w", b.subject, err)
	}
	text, err := json.MarshalIndent(built, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, uidOf(b.subject)+".json"), append(text, '\n'), 0o644)
}
