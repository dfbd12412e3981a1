package pmda

import (
	"fmt"
	"io"
	"os"
	"strings"
)

// readLimited returns one of PCP's own files as it is, less a byte order mark.
// It does not insist on text, because a crash can leave NUL bytes or a long
// line in a cache whose other records are sound.
func readLimited(path string, limit int64) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	if info.Size() > limit {
		return "", fmt.Errorf("%s is larger than the limit of %d MiB", path, limit>>20)
	}
	var text strings.Builder
	text.Grow(int(info.Size()))
	_, err = io.Copy(&text, io.LimitReader(file, limit))
	return strings.TrimPrefix(text.String(), "\ufeff"), err
}
