package style_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/testenv"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)#\s]*)(?:#([^)\s]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
	// shipped is what packaging/bundle.sh installs as the manual.
	shipped = regexp.MustCompile(`^(LICENSE|README\.md|CHANGELOG\.md|docs/.*)$`)
)

func prose(t *testing.T, page string) string {
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	return codeBlock.ReplaceAllString(string(text), "")
}

// anchors names a page's headings as GitHub does.
func anchors(t *testing.T, page string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}

func TestLinksLeadToEveryPageOfTheInstalledManualAndNowhereElse(t *testing.T) {
	t.Chdir(testenv.Root())
	reference, _ := filepath.Glob("docs/*.md")
	guides, _ := filepath.Glob("docs/guides/*.md")
	pages := append(append(reference, guides...), "CHANGELOG.md")
	linked := map[string]bool{}
	for _, page := range append([]string{"README.md"}, pages...) {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(prose(t, page), ""), -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			linked[target] = linked[target] || target != page
			assert.Regexp(t, shipped, target, "%s links to a file that is not installed", page)
			if assert.FileExists(t, target, "a link in %s", page) && anchor != "" {
				assert.Contains(t, anchors(t, target), anchor, "%s links to %s", page, target)
			}
		}
	}
	require.NotEmpty(t, guides)
	for _, page := range pages {
		assert.True(t, linked[page], "no page links to %s", page)
	}
}
