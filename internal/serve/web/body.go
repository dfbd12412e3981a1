package web

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/klauspost/compress/gzip"

	"pmdaib/internal/serve/httpd"
)

// compression is the first level that packs columns of numbers as tightly as the best.
const compression = 8

// body is an answer that is compressed once, however many viewers get it.
type body struct {
	contentType       string
	plain, compressed []byte
}

func newBody(contentType string, plain []byte) *body {
	compressed := bytes.NewBuffer(make([]byte, 0, len(plain)/3))
	writer, _ := gzip.NewWriterLevel(compressed, compression)
	_, _ = writer.Write(plain) // A buffer takes all.
	_ = writer.Close()
	return &body{contentType, plain, compressed.Bytes()}
}

func jsonBody(value any) (*body, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return newBody("application/json", text), nil
}

func (b *body) send(w http.ResponseWriter, r *http.Request) {
	content := b.plain
	if httpd.AcceptsGzip(r) {
		content = b.compressed
		w.Header().Set("Content-Encoding", "gzip")
	}
	w.Header().Set("Content-Type", b.contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(content)))
	_, _ = w.Write(content) // The viewer may have left.
}
