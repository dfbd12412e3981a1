package web_test

import (
	"testing"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/browsertest"
)

// browser adds what is particular to the page.
type browser struct{ *browsertest.Browser }

func startBrowser(t testing.TB) browser { return browser{browsertest.Chromium(t)} }

func eval[T any](b browser, expression string, args ...any) T {
	return browsertest.Eval[T](b.Browser, expression, args...)
}

func (b browser) open(path string) { b.Open("file://" + path) }

func (b browser) search(text string) {
	b.Keys(browsertest.Escape, "/")
	b.Type(text)
}

// index returns a port's place in the columns of the snapshot that is shown.
func (b browser) index(port *sim.Port) int {
	return eval[int](b, `portAt({guid: %s, port: %s})`, port.Node.GUID, port.Number)
}

// at scrolls to a port, and returns its middle on the screen.
func (b browser) at(index int) browsertest.Point {
	b.Run(`map.scroller.scrollIntoView({block: 'nearest'}), map.reveal(%s)`, index)
	b.Settle()
	return eval[browsertest.Point](b, `(() => {
		const box = map.locate(%s), origin = byID('map').getBoundingClientRect();
		return {x: origin.x + box.x + box.width / 2, y: origin.y + box.y + box.width / 2};
	})()`, index)
}

// pixels returns the colours on the diagonal of a port's square.
func (b browser) pixels(index int) []string {
	at := b.at(index)
	return eval[[]string](b, `((x, y, side) => {
		const canvas = document.elementFromPoint(x, y), origin = canvas.getBoundingClientRect();
		const [left, top] = [x - origin.x - side / 2, y - origin.y - side / 2].map(Math.round);
		return Array.from({length: side}, (_, i) => canvas.getContext('2d').getImageData(left + i, top + i, 1, 1).data.join());
	})(%s, %s, map.locate(%s).width)`, at.X, at.Y, index)
}
