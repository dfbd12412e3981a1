package browsertest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/testenv"
)

// firefoxSettings keep it off the network, and to few processes. They take
// the port of a proxy, which gets whatever it still asks of its makers.
const firefoxSettings = `
user_pref("network.dns.disabled", true);
user_pref("network.proxy.type", 1);
user_pref("network.proxy.http", "127.0.0.1");
user_pref("network.proxy.http_port", %[1]d);
user_pref("network.proxy.ssl", "127.0.0.1");
user_pref("network.proxy.ssl_port", %[1]d);
user_pref("network.proxy.failover_direct", false);
user_pref("network.proxy.allow_bypass", false);
user_pref("network.trr.mode", 5);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("dom.push.connection.enabled", false);
user_pref("datareporting.policy.dataSubmissionEnabled", false);
user_pref("app.normandy.enabled", false);
user_pref("media.gmp-manager.updateEnabled", false);
user_pref("dom.ipc.processPrelaunch.enabled", false);
user_pref("browser.newtabpage.enabled", false);
user_pref("browser.startup.page", 0);
`

// firefox speaks WebDriver BiDi.
type firefox struct {
	*session
	context string
}

// Firefox starts Debian's. It skips the test under -short.
func Firefox(t testing.TB) *Browser {
	testenv.Slow(t)
	profile, deadEnd := t.TempDir(), httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(deadEnd.Close)
	require.NoError(t, os.WriteFile(filepath.Join(profile, "user.js"), fmt.Appendf(nil, firefoxSettings, deadEnd.Listener.Addr().(*net.TCPAddr).Port), 0o600))
	command := exec.Command(testenv.Tool(t, "firefox-esr"), "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0")
	command.Env = append(os.Environ(), "HOME="+profile, "TMPDIR="+profile, "MOZ_CRASHREPORTER_DISABLE=1")
	launch(t, command)

	var server struct {
		Port int `json:"ws_port"`
	}
	require.True(t, testenv.Until(func() bool {
		text, err := os.ReadFile(filepath.Join(profile, "WebDriverBiDiServer.json"))
		return err == nil && json.Unmarshal(text, &server) == nil
	}), "Firefox has not started")
	socket, _, err := websocket.Dial(t.Context(), fmt.Sprintf("ws://127.0.0.1:%d/session", server.Port), nil)
	require.NoError(t, err)
	t.Cleanup(func() { _ = socket.CloseNow() })
	socket.SetReadLimit(-1)
	f := &firefox{session: &session{
		t:    t,
		send: func(text []byte) error { return socket.Write(t.Context(), websocket.MessageText, text) },
		receive: func() ([]byte, error) {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			_, text, err := socket.Read(ctx)
			return text, err
		},
	}}
	f.onEvent = f.note

	f.call("session.new", object{"capabilities": object{}}, nil)
	f.call("browsingContext.create", object{"type": "tab"}, &struct{ Context *string }{&f.context})
	f.call("session.subscribe", object{
		"events": []string{"log.entryAdded", "network.beforeRequestSent", "browsingContext.userPromptOpened"}, "contexts": []string{f.context},
	}, nil)
	f.resize(desktopWidth, desktopHeight)
	return &Browser{f.session, f}
}

func (f *firefox) note(method string, params json.RawMessage) {
	var event struct {
		Request struct{ URL string }
		Level   string
	}
	_ = json.Unmarshal(params, &event) // An event has one of them at most.
	switch {
	case method == "network.beforeRequestSent":
		f.Requests = append(f.Requests, event.Request.URL)
	case method == "browsingContext.userPromptOpened", event.Level == "error":
		f.Problems = append(f.Problems, string(params))
	}
}

func (f *firefox) navigate(url string) {
	f.call("browsingContext.navigate", object{"context": f.context, "url": url, "wait": "complete"}, nil)
}

func (f *firefox) evaluate(promise string) string {
	f.t.Helper()
	return f.value("script.evaluate", object{"expression": promise, "target": object{"context": f.context}, "awaitPromise": true})
}

func (f *firefox) resize(width, height int) {
	f.call("browsingContext.setViewport", object{"context": f.context, "viewport": object{"width": width, "height": height}}, nil)
}

func (f *firefox) perform(device string, actions ...object) {
	f.call("input.performActions", object{"context": f.context, "actions": []object{{"type": device, "id": device, "actions": actions}}}, nil)
}

func moveTo(at Point) object { return object{"type": "pointerMove", "x": int(at.X), "y": int(at.Y)} }

func (f *firefox) move(to Point) { f.perform("pointer", moveTo(to)) }

func (f *firefox) click(at Point) {
	f.perform("pointer", moveTo(at), object{"type": "pointerDown", "button": 0}, object{"type": "pointerUp", "button": 0})
}

func down(key string) object { return object{"type": "keyDown", "value": key} }
func up(key string) object   { return object{"type": "keyUp", "value": key} }

// WebDriver has a private character for each key with a name.
func (f *firefox) press(key Key, withControl bool) {
	const control = "\ue009"
	code := cmp.Or(map[Key]string{Enter: "\ue006", Escape: "\ue00c", Tab: "\ue004"}[key], string(key))
	if withControl {
		f.perform("key", down(control), down(code), up(code), up(control))
		return
	}
	f.perform("key", down(code), up(code))
}

// write enters all of the text at once, as Chromium's does.
func (f *firefox) write(text string) {
	quoted, err := json.Marshal(text)
	require.NoError(f.t, err)
	f.evaluate(fmt.Sprintf("String(document.execCommand('insertText', false, %s))", quoted))
}
