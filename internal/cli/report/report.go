// Package report is `pmdaib report`: it saves a collector's drawing of the fabric.
package report

import (
	"context"
	"io"

	"pmdaib/internal/atomicfile"
	"pmdaib/internal/serve/fe"
	"pmdaib/internal/serve/web"
)

// Run fetches the page, and only then replaces the file at path, so that a
// failure leaves the last page in place. An empty path or "-" means stdout.
func Run(ctx context.Context, collector *fe.Client, path string, stdout io.Writer) error {
	page, err := web.Fetch(ctx, collector)
	if err != nil {
		return err
	}
	write := func(w io.Writer) error {
		_, err := w.Write(page)
		return err
	}
	if path == "" || path == "-" {
		return write(stdout)
	}
	return atomicfile.Write(path, write)
}
