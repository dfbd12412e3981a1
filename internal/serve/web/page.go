package web

import (
	"bytes"
	"crypto/sha256"
	_ "embed" // for the page's files
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
)

var (
	//go:embed page/page.html
	skeleton string
	//go:embed page/page.css
	style string
	//go:embed page/fabric.js
	fabricScript string
	//go:embed page/paint.js
	paintScript string
	//go:embed page/map.js
	mapScript string
	//go:embed page/panels.js
	panelsScript string
	//go:embed page/main.js
	mainScript string
)

// Page returns the page for a [Snapshot] in JSON, which may come from another host.
func Page(snapshot []byte) ([]byte, error) {
	var header struct{ Format int }
	if err := json.Unmarshal(snapshot, &header); err != nil {
		return nil, fmt.Errorf("the collector's answer is no report: %w", err)
	}
	if header.Format != format {
		return nil, fmt.Errorf("the collector sends reports in format %d, and this pmdaib reads format %d; use the same version on both", header.Format, format)
	}
	script := fabricScript + paintScript + mapScript + panelsScript + mainScript
	// The browser runs this one script, fetches nothing, and lets no string become markup.
	policy := fmt.Sprintf("default-src 'none'; script-src %s; style-src %s; img-src data:; "+
		"base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'", hashSource(script), hashSource(style))
	before, after, _ := strings.Cut(skeleton, "{{snapshot}}")
	fill := strings.NewReplacer("{{policy}}", policy, "{{style}}", style, "{{script}}", script)

	page := bytes.NewBuffer(make([]byte, 0, len(skeleton)+len(style)+len(script)+len(policy)+len(snapshot)))
	page.WriteString(fill.Replace(before))
	json.HTMLEscape(page, snapshot) // without a "<", nothing can end the element
	page.WriteString(fill.Replace(after))
	return page.Bytes(), nil
}

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
