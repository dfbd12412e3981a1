package browsertest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/testenv"
)

// chromium speaks the DevTools protocol, over a pipe.
type chromium struct {
	*session
	loaded bool
}

// Chromium starts that browser. It skips the test under -short.
func Chromium(t testing.TB) *Browser {
	testenv.Slow(t)
	command := exec.Command(testenv.Tool(t, "chromium"), "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe", "--user-data-dir="+t.TempDir())
	if os.Geteuid() == 0 {
		command.Args = append(command.Args, "--no-sandbox")
	}
	itsInput, commands, err := os.Pipe()
	require.NoError(t, err)
	answers, itsOutput, err := os.Pipe()
	require.NoError(t, err)
	command.ExtraFiles = []*os.File{itsInput, itsOutput}
	launch(t, command)
	_, _ = itsInput.Close(), itsOutput.Close()
	reader := bufio.NewReader(answers)
	c := &chromium{session: &session{
		t: t,
		send: func(text []byte) error {
			_, err := commands.Write(append(text, 0))
			return err
		},
		receive: func() ([]byte, error) {
			_ = answers.SetReadDeadline(time.Now().Add(patience)) // The read reports a closed pipe.
			text, err := reader.ReadBytes(0)
			return bytes.TrimSuffix(text, []byte{0}), err
		},
	}}
	c.onEvent = c.note
	t.Cleanup(func() {
		_ = commands.Close() // It then removes its temporary files, and ends.
		_ = answers.SetReadDeadline(time.Now().Add(10 * time.Second))
		_, _ = reader.WriteTo(new(bytes.Buffer))
		_ = answers.Close()
	})

	var tab struct{ TargetID, SessionID string }
	c.call("Target.createTarget", object{"url": "about:blank"}, &tab)
	c.call("Target.attachToTarget", object{"targetId": tab.TargetID, "flatten": true}, &tab)
	c.tab = tab.SessionID
	for _, domain := range []string{"Page", "Network", "Runtime", "Log"} {
		c.call(domain+".enable", object{}, nil)
	}
	c.call("Emulation.setFocusEmulationEnabled", object{"enabled": true}, nil)
	c.resize(desktopWidth, desktopHeight)
	return &Browser{c.session, c}
}

func (c *chromium) note(method string, params json.RawMessage) {
	var event struct {
		Request struct{ URL string }
		Entry   struct{ Level, Source string }
	}
	_ = json.Unmarshal(params, &event) // Most events have neither.
	switch {
	case method == "Page.loadEventFired":
		c.loaded = true
	case method == "Network.requestWillBeSent":
		c.Requests = append(c.Requests, event.Request.URL)
	case event.Entry.Source == "network": // A page is to cope with a request that fails.
	case method == "Runtime.exceptionThrown", method == "Page.javascriptDialogOpening", event.Entry.Level == "error":
		c.Problems = append(c.Problems, string(params))
	}
}

func (c *chromium) navigate(url string) {
	c.loaded = false
	c.call("Page.navigate", object{"url": url}, nil)
	for !c.loaded {
		c.next()
	}
}

func (c *chromium) evaluate(promise string) string {
	c.t.Helper()
	return c.value("Runtime.evaluate", object{"expression": promise, "awaitPromise": true})
}

func (c *chromium) resize(width, height int) {
	c.call("Emulation.setDeviceMetricsOverride", object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}, nil)
}

func (c *chromium) move(to Point) {
	c.call("Input.dispatchMouseEvent", object{"type": "mouseMoved", "x": to.X, "y": to.Y}, nil)
}

func (c *chromium) click(at Point) {
	c.move(at)
	for _, action := range []string{"mousePressed", "mouseReleased"} {
		c.call("Input.dispatchMouseEvent", object{"type": action, "x": at.X, "y": at.Y, "button": "left", "clickCount": 1}, nil)
	}
}

func (c *chromium) press(key Key, withControl bool) {
	const control = 2
	event := object{"key": key, "windowsVirtualKeyCode": map[Key]int{Enter: 13, Escape: 27, Tab: 9}[key]}
	switch {
	case withControl:
		event["modifiers"], event["windowsVirtualKeyCode"] = control, strings.ToUpper(string(key))[0]
	case key == Enter:
		event["text"] = "\r"
	case len(key) == 1:
		event["text"] = key
	}
	for _, action := range []string{"keyDown", "keyUp"} {
		event["type"] = action
		c.call("Input.dispatchKeyEvent", event, nil)
	}
}

func (c *chromium) write(text string) { c.call("Input.insertText", object{"text": text}, nil) }
