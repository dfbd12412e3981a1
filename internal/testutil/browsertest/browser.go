// Package browsertest drives one tab of a headless Chromium or Firefox as a reader
// would, with the mouse and the keys. Neither browser can look up a name, so neither
// reaches anything but the files and the loopback servers of a test.
package browsertest

import (
	"encoding/json"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/testenv"
)

// Point is a place in the window, in CSS pixels.
type Point struct{ X, Y float64 }

// Key is a letter, or the name of a key as scripts know it.
type Key string

// Keys with names.
const (
	Enter  Key = "Enter"
	Escape Key = "Escape"
	Tab    Key = "Tab"
)

// driver is what differs between the browsers' protocols.
type driver interface {
	// navigate returns once the page has loaded.
	navigate(url string)
	// evaluate returns the string that a promise yields.
	evaluate(promise string) string
	resize(width, height int)
	move(to Point)
	click(at Point)
	press(key Key, withControl bool)
	write(text string)
}

// Browser is one tab. Only its test's goroutine may use it.
type Browser struct {
	*session
	driver driver
}

// Each runs a test in both browsers, side by side.
func Each(t *testing.T, test func(*testing.T, *Browser)) {
	for name, start := range map[string]func(testing.TB) *Browser{"chromium": Chromium, "firefox": Firefox} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start(t))
		})
	}
}

// launch starts a browser, which is killed with its children when the test ends.
func launch(t testing.TB, browser *exec.Cmd) {
	browser.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, browser.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-browser.Process.Pid, syscall.SIGKILL)
		_ = browser.Wait()
		// A child may be in the middle of a write to the profile, which is to be removed next.
		// The wait is short, since one that has ended counts until init has reaped it.
		for end := time.Now().Add(time.Second / 2); time.Now().Before(end) && syscall.Kill(-browser.Process.Pid, 0) == nil; {
			time.Sleep(testenv.Tick)
		}
	})
}

// For has the browser report to a subtest, until that ends.
func (b *Browser) For(t testing.TB) {
	parent := b.t
	b.t = t
	t.Cleanup(func() { b.t = parent })
}

// Resize sets the size of the page.
func (b *Browser) Resize(width, height int) {
	b.driver.resize(width, height)
	b.Settle()
}

// Open loads an address afresh, and fails the test if the page has a problem.
func (b *Browser) Open(url string) {
	b.t.Helper()
	if strings.Contains(url, "#") {
		b.driver.navigate("about:blank") // Otherwise the page that is open may only scroll.
	}
	b.Requests, b.Problems = nil, nil
	b.driver.navigate(url)
	b.Settle()
	require.Empty(b.t, b.Problems)
}

// Settle waits until the page has drawn what it has been told to.
func (b *Browser) Settle() {
	b.Run(`(async () => { for (let i = 0; i < 3; i++) await new Promise(done => requestAnimationFrame(() => setTimeout(done))); })()`)
}

// Eval returns the value of an expression, in which each %s stands for an argument in JSON.
func Eval[T any](b *Browser, expression string, args ...any) (value T) {
	b.t.Helper()
	parts := strings.Split(expression, "%s")
	for i, arg := range args {
		text, err := json.Marshal(arg)
		require.NoError(b.t, err)
		parts[i] += string(text)
	}
	text := b.driver.evaluate("(async () => JSON.stringify(await (" + strings.Join(parts, "") + ") ?? null))()")
	require.NoError(b.t, json.Unmarshal([]byte(text), &value))
	return value
}

// Run is [Eval] for an expression whose value is of no use.
func (b *Browser) Run(expression string, args ...any) {
	b.t.Helper()
	Eval[json.RawMessage](b, expression, args...)
}

// Text returns what the reader can see of an element, on one line.
func (b *Browser) Text(selector string) string {
	b.t.Helper()
	return Eval[string](b, `(e => e?.checkVisibility() ? e.innerText.replace(/\s+/g, ' ').trim() : '')(document.querySelector(%s))`, selector)
}

// Await waits until the text of an element matches a regular expression.
func (b *Browser) Await(selector, pattern string) {
	b.t.Helper()
	var text string
	testenv.Until(func() bool {
		text = b.Text(selector)
		return assert.Regexp(new(assert.CollectT), pattern, text)
	})
	require.Regexp(b.t, pattern, text, "%s; problems: %v", selector, b.Problems)
}

// Hover rests the mouse somewhere.
func (b *Browser) Hover(at Point) {
	b.driver.move(at)
	b.Settle()
}

// Click clicks somewhere.
func (b *Browser) Click(at Point) {
	b.driver.click(at)
	b.Settle()
}

// Press clicks the first button or link, within some elements, whose text has these words.
func (b *Browser) Press(within, words string) {
	b.t.Helper()
	at := Eval[*Point](b, `(found => {
		found?.scrollIntoView({block: 'nearest'});
		const box = found?.getBoundingClientRect();
		return box && {x: box.x + box.width / 2, y: box.y + box.height / 2};
	})([...document.querySelectorAll(%s + ' :is(a, button)')].find(e => e.textContent.includes(%s)))`, within, words)
	if at == nil {
		require.FailNow(b.t, "nothing to press", "%s lacks %q: %s", within, words, b.Text(within))
	}
	b.Click(*at)
}

// Keys presses some keys in turn.
func (b *Browser) Keys(keys ...Key) {
	for _, key := range keys {
		b.driver.press(key, false)
	}
	b.Settle()
}

// Control presses a letter with the control key.
func (b *Browser) Control(letter Key) {
	b.driver.press(letter, true)
	b.Settle()
}

// Type enters text where the focus is.
func (b *Browser) Type(text string) {
	b.driver.write(text)
	b.Settle()
}

// Clipboard returns what a paste yields, by type.
func (b *Browser) Clipboard() map[string]string {
	b.Run(`Object.assign(document.body.appendChild(document.createElement('textarea')), {id: 'pasted', onpaste({clipboardData: data}) {
		this.pasted = Object.fromEntries(data.types.map(type => [type, data.getData(type)]));
	}}).focus({preventScroll: true})`)
	b.Control("v")
	return Eval[map[string]string](b, `(box => (box.remove(), box.pasted))(document.getElementById('pasted'))`)
}
