package web_test

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/testenv"
)

// browser is one tab of a headless Chromium, driven over its debugging pipe.
type browser struct {
	t        testing.TB
	commands *os.File
	answers  *os.File
	reader   *bufio.Reader
	session  string
	lastID   int

	loaded   bool
	requests []string // every address that the tab has asked for
	problems []string // exceptions, dialogues and violations of the page's policy
}

type object = map[string]any

func startBrowser(t testing.TB) *browser {
	testenv.Slow(t)
	chromium := exec.Command(testenv.Tool(t, "chromium"), "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe", "--user-data-dir="+t.TempDir())
	if os.Geteuid() == 0 {
		chromium.Args = append(chromium.Args, "--no-sandbox")
	}
	itsInput, commands, err := os.Pipe()
	require.NoError(t, err)
	answers, itsOutput, err := os.Pipe()
	require.NoError(t, err)
	chromium.ExtraFiles, chromium.SysProcAttr = []*os.File{itsInput, itsOutput}, &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, chromium.Start())
	itsInput.Close()
	itsOutput.Close()
	t.Cleanup(func() {
		kill := func() { _ = syscall.Kill(-chromium.Process.Pid, syscall.SIGKILL) }
		defer time.AfterFunc(10*time.Second, kill).Stop()
		commands.Close() // it then tidies up and ends
		answers.Close()
		_ = chromium.Wait()
		kill() // any child that still writes to the profile
	})

	b := &browser{t: t, commands: commands, answers: answers, reader: bufio.NewReader(answers)}
	var tab struct{ TargetID, SessionID string }
	b.call("Target.createTarget", object{"url": "about:blank"}, &tab)
	b.call("Target.attachToTarget", object{"targetId": tab.TargetID, "flatten": true}, &tab)
	b.session = tab.SessionID
	for _, domain := range []string{"Page", "Network", "Runtime", "Log"} {
		b.call(domain+".enable", nil, nil)
	}
	b.resize(1440, 900)
	return b
}

type message struct {
	ID                    int
	Method                string
	Params, Result, Error json.RawMessage
}

func (b *browser) receive() (m message) {
	require.NoError(b.t, b.answers.SetReadDeadline(time.Now().Add(2*time.Minute)))
	text, err := b.reader.ReadBytes(0)
	require.NoError(b.t, err)
	require.NoError(b.t, json.Unmarshal(text[:len(text)-1], &m))
	var event struct {
		Request struct{ URL string }
		Entry   struct{ Level string }
	}
	_ = json.Unmarshal(m.Params, &event) // most events have neither
	switch {
	case m.Method == "Page.loadEventFired":
		b.loaded = true
	case m.Method == "Network.requestWillBeSent":
		b.requests = append(b.requests, event.Request.URL)
	case m.Method == "Runtime.exceptionThrown", m.Method == "Page.javascriptDialogOpening", event.Entry.Level == "error":
		b.problems = append(b.problems, string(m.Params))
	}
	return m
}

func (b *browser) call(method string, params object, result any) {
	b.t.Helper()
	b.lastID++
	text, err := json.Marshal(struct {
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  object `json:"params,omitempty"`
	}{b.lastID, b.session, method, params})
	require.NoError(b.t, err)
	_, err = b.commands.Write(append(text, 0))
	require.NoError(b.t, err)
	answer := b.receive()
	for answer.ID != b.lastID {
		answer = b.receive()
	}
	require.Empty(b.t, string(answer.Error), method)
	if result != nil {
		require.NoError(b.t, json.Unmarshal(answer.Result, result))
	}
}

func (b *browser) resize(width, height int) {
	b.call("Emulation.setDeviceMetricsOverride", object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}, nil)
}

func (b *browser) open(path string) {
	b.loaded, b.requests = false, nil
	b.call("Page.navigate", object{"url": "file://" + path}, nil)
	for !b.loaded {
		b.receive()
	}
	b.settle()
	require.Empty(b.t, b.problems)
}

// settle waits until the page has drawn what it has been told to.
func (b *browser) settle() {
	eval[bool](b, `(async () => {
		for (let i = 0; i < 3; i++) await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
		return true;
	})()`)
}

// eval returns the value of a script, in which each %s stands for an argument in JSON.
func eval[T any](b *browser, script string, args ...any) T {
	b.t.Helper()
	parts := strings.Split(script, "%s")
	for i, arg := range args {
		text, err := json.Marshal(arg)
		require.NoError(b.t, err)
		parts[i] += string(text)
	}
	var answer struct {
		Result           struct{ Value json.RawMessage }
		ExceptionDetails json.RawMessage
	}
	b.call("Runtime.evaluate", object{"expression": strings.Join(parts, ""), "returnByValue": true, "awaitPromise": true}, &answer)
	require.Empty(b.t, string(answer.ExceptionDetails))
	var value T
	require.NoError(b.t, json.Unmarshal(answer.Result.Value, &value))
	return value
}

// text returns what the reader can see of an element, on one line.
func (b *browser) text(selector string) string {
	b.t.Helper()
	return eval[string](b, `(e => e.checkVisibility() ? e.innerText.replace(/\s+/g, ' ').trim() : '')(document.querySelector(%s))`, selector)
}

type point struct{ X, Y float64 }

func (b *browser) hover(at point) {
	b.call("Input.dispatchMouseEvent", object{"type": "mouseMoved", "x": at.X, "y": at.Y}, nil)
	b.settle()
}

func (b *browser) click(at point) {
	for _, action := range []string{"mousePressed", "mouseReleased"} {
		b.call("Input.dispatchMouseEvent", object{"type": action, "x": at.X, "y": at.Y, "button": "left", "clickCount": 1}, nil)
	}
	b.settle()
}

// press clicks the first button whose text has these words.
func (b *browser) press(within, words string) {
	b.t.Helper()
	b.click(eval[point](b, `(() => {
		const found = [...document.querySelectorAll(%s + ' button')].find(e => e.textContent.includes(%s));
		found.scrollIntoView({block: 'nearest'});
		const box = found.getBoundingClientRect();
		return {x: box.x + box.width / 2, y: box.y + box.height / 2};
	})()`, within, words))
}

func (b *browser) search(text string) {
	for _, key := range []string{"Escape", "/"} {
		b.call("Input.dispatchKeyEvent", object{"type": "keyDown", "key": key}, nil)
	}
	b.call("Input.insertText", object{"text": text}, nil)
	b.settle()
}
