package web_test

import (
	"testing"

	"pmdaib/internal/sim"
)

// BenchmarkReport times the making of a page, from an image, and the page in Chromium.
func BenchmarkReport(b *testing.B) {
	for _, c := range []struct {
		name  string
		build func(testing.TB) *sim.Fabric
	}{
		{"selene", selene},
		{"48000", func(b testing.TB) *sim.Fabric { return fatTree(b, sim.MaxNodes) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			source := sourceOf(b, c.build(b))
			b.Run("make", func(b *testing.B) {
				b.ReportAllocs()
				var page []byte
				for b.Loop() {
					page = pageOf(b, capture(b, source))
				}
				b.ReportMetric(float64(len(page))/1e6, "page-MB")
			})
			path := savePage(b, capture(b, source))
			inBrowser := func(name string, action func(browser)) {
				b.Run(name, func(b *testing.B) {
					tab := startBrowser(b)
					tab.open(path)
					for b.Loop() {
						action(tab)
					}
				})
			}
			inBrowser("open", func(tab browser) { tab.open(path) })
			inBrowser("recolour", func(tab browser) { tab.Press("#modes", "Errors") })
			inBrowser("search", func(tab browser) { tab.search("spine1") })
		})
	}
}
