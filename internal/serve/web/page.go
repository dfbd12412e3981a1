package web

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
)

//go:embed page
var files embed.FS

// scripts are joined into one, in this order.
var scripts = []string{
	"text.js", "dom.js", "fabric.js", "paths.js", "subjects.js", "search.js", "paint.js", "map.js", "rows.js",
	"header.js", "panels.js", "plots.js", "link.js", "detail.js", "timeline.js", "live.js", "main.js",
}

// join returns some files of the page, one after the other.
func join(names ...string) string {
	var text strings.Builder
	for _, name := range names {
		content, err := files.ReadFile("page/" + name)
		if err != nil {
			panic(err) // They are part of the program.
		}
		text.Write(content)
	}
	return text.String()
}

// Page returns the page for a [Snapshot] in JSON, which may come from another host.
func Page(snapshot []byte) ([]byte, error) {
	var header struct{ Format int }
	if err := json.Unmarshal(snapshot, &header); err != nil {
		return nil, fmt.Errorf("the collector's answer is no report: %w", err)
	}
	if header.Format != format {
		return nil, fmt.Errorf("the collector sends reports in format %d, and this pmdaib reads format %d; use the same version on both", header.Format, format)
	}
	return assemble(snapshot, "'none'"), nil
}

// assemble returns the page around some JSON. It may connect to nothing but the source given.
func assemble(snapshot []byte, connect string) []byte {
	script, style := join(scripts...), join("page.css")
	// The browser runs this one script, and lets no string become markup.
	policy := fmt.Sprintf("default-src 'none'; script-src %s; style-src %s; img-src data:; connect-src %s; "+
		"base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'", hashSource(script), hashSource(style), connect)
	before, after, _ := strings.Cut(join("page.html"), "{{snapshot}}")
	fill := strings.NewReplacer("{{policy}}", policy, "{{style}}", style, "{{script}}", script)

	page := bytes.NewBuffer(make([]byte, 0, len(before)+len(after)+len(style)+len(script)+len(policy)+len(snapshot)))
	page.WriteString(fill.Replace(before))
	json.HTMLEscape(page, snapshot) // without a "<", nothing can end the element
	page.WriteString(fill.Replace(after))
	return page.Bytes()
}

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
