package web

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestABodyIsCompressedOnlyForAViewerThatTakesIt(t *testing.T) {
	for accepted, encoding := range map[string]string{"": "", "gzip, br": "gzip", "gzip;q=0, identity": ""} {
		request, answer := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil), httptest.NewRecorder()
		request.Header.Set("Accept-Encoding", accepted)
		newBody("text/plain", []byte("text")).send(answer, request)
		assert.Equal(t, encoding, answer.Header().Get("Content-Encoding"), accepted)
	}
}
