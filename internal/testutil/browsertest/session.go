package browsertest

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// patience is how long a browser may take over one command.
const patience = 2 * time.Minute

// The size of a new tab.
const desktopWidth, desktopHeight = 1440, 900

type object = map[string]any

// session carries commands and events, which both protocols frame alike.
type session struct {
	// Requests holds every address that the page has asked for.
	Requests []string
	// Problems holds its exceptions, its dialogues and the errors that it has logged.
	Problems []string

	t       testing.TB
	send    func([]byte) error
	receive func() ([]byte, error)
	onEvent func(method string, params json.RawMessage)
	// tab is Chromium's name for the session, once there is one.
	tab    string
	lastID int
}

type message struct {
	ID                    int
	Method, Message       string
	Params, Result, Error json.RawMessage
}

func (s *session) next() (m message) {
	text, err := s.receive()
	require.NoError(s.t, err)
	require.NoError(s.t, json.Unmarshal(text, &m))
	if m.Method != "" {
		s.onEvent(m.Method, m.Params)
	}
	return m
}

func (s *session) call(method string, params object, result any) {
	s.t.Helper()
	s.lastID++
	text, err := json.Marshal(struct {
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  object `json:"params"`
	}{s.lastID, s.tab, method, params})
	require.NoError(s.t, err)
	require.NoError(s.t, s.send(text))
	answer := s.next()
	for answer.ID != s.lastID {
		answer = s.next()
	}
	require.Empty(s.t, string(answer.Error), "%s: %s", method, answer.Message)
	if result != nil {
		require.NoError(s.t, json.Unmarshal(answer.Result, result))
	}
}

// evaluation is the answer to a script.
type evaluation struct {
	Result           struct{ Value string }
	ExceptionDetails json.RawMessage
}

func (s *session) value(method string, params object) string {
	s.t.Helper()
	var answer evaluation
	s.call(method, params, &answer)
	require.Empty(s.t, string(answer.ExceptionDetails))
	return answer.Result.Value
}
