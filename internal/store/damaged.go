package store

import (
	"fmt"
	"os"
)

// mostDamaged bounds the damaged forms of one file that are kept, so that a failing disk is not also filled.
const mostDamaged = 10

// keepDamaged renames a file to the first of PATH.damaged, PATH.damaged.2 and so on that is
// free, and returns that name. The earliest holds the longest past, so only the last is ever replaced.
func keepDamaged(path string) (kept string, _ error) {
	kept = path + ".damaged"
	for number := 2; number <= mostDamaged; number++ {
		if _, err := os.Lstat(kept); err != nil {
			break
		}
		kept = fmt.Sprintf("%s.damaged.%d", path, number)
	}
	return kept, os.Rename(path, kept)
}
