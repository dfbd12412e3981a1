// Package plural counts things in words.
package plural

import "fmt"

// Of returns such as "1 port" or "2 ports", for a noun whose plural ends in s.
func Of(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}
