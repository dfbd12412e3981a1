package hostlist

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// A numbered name is cut before the digits that end it, if there are any.
type numbered struct{ stem, digits string }

func cutNumber(host string) numbered {
	stem := strings.TrimRight(host, "0123456789")
	if len(host)-len(stem) > maxDigits {
		return numbered{stem: host}
	}
	return numbered{stem, host[len(stem):]}
}

// Fold returns a short list of the hosts, sorted and without repeats. It folds
// only the number that ends a name, since older Slurm takes no text after a
// bracket. [Expand] gives the hosts back, unless a name holds a bracket, a comma
// or white space, which are written as they are.
func Fold(hosts []string) string {
	names := make([]numbered, 0, len(hosts))
	for _, host := range hosts {
		if host != "" {
			names = append(names, cutNumber(host))
		}
	}
	slices.SortFunc(names, func(a, b numbered) int {
		return cmp.Or(strings.Compare(a.stem, b.stem), len(a.digits)-len(b.digits), strings.Compare(a.digits, b.digits))
	})
	names = slices.Compact(names)

	var terms []string
	for len(names) > 0 {
		first, count := names[0], 1
		for first.digits != "" && count < len(names) && names[count].stem == first.stem {
			count++
		}
		if count == 1 {
			terms = append(terms, first.stem+first.digits)
		} else {
			terms = append(terms, first.stem+"["+foldNumbers(names[:count])+"]")
		}
		names = names[count:]
	}
	return strings.Join(terms, ",")
}

// foldNumbers writes the sorted numbers of one stem as ranges.
func foldNumbers(names []numbered) string {
	var ranges []string
	for len(names) > 0 {
		text := names[0].digits
		first, _ := strconv.ParseUint(text, 10, 64) // cutNumber leaves only digits that fit.
		run, count := span{width: len(text)}, 1
		for count < len(names) && names[count].digits == run.format(first+uint64(count)) {
			count++
		}
		if count > 1 {
			text += "-" + names[count-1].digits
		}
		ranges, names = append(ranges, text), names[count:]
	}
	return strings.Join(ranges, ",")
}
