package trace

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"pmdaib/internal/cli/lookup"
	"pmdaib/internal/fabric"
	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
)

// bareGUIDDigits is the length of a GUID that has no 0x before it.
const bareGUIDDigits = 16

// resolve takes a LID, or a GUID or a name with or without :PORT. Of a host's
// several ports it takes the first, and then returns a sentence that says so.
func resolve(ctx context.Context, directory *lookup.Directory, word string) (lid mad.LID, note string, _ error) {
	word = strings.TrimSpace(word)
	if number, isNumber := parseLID(word); isNumber {
		if !mad.LID(number).Assigned() || number > math.MaxUint16 {
			return 0, "", fmt.Errorf("%.64q is no LID of a port: those are from 1 to 49151", word)
		}
		return mad.LID(number), "", nil
	}
	found, err := find(ctx, directory, word)
	if i := strings.LastIndexByte(word, ':'); err == nil && len(found) == 0 && i > 0 {
		if port, badPort := strconv.ParseUint(word[i+1:], 10, 8); badPort == nil {
			found, err = find(ctx, directory, word[:i])
			found = slices.DeleteFunc(found, func(a fabric.Address) bool { return a.Port != 0 && a.Port != uint8(port) })
			if port != 0 && slices.ContainsFunc(found, func(a fabric.Address) bool { return a.Port == 0 }) {
				return 0, "", fmt.Errorf("%.64q is a port of a switch, and no route starts or ends at one: name the switch alone, or the node that is cabled to that port", word)
			}
		}
	}
	if first, several := firstOfOneHost(found); several {
		found = []fabric.Address{first}
		note = fmt.Sprintf("%.64q has several ports, of which this takes %s port %d. For another, give the adapter's whole name, and :PORT.",
			word, safetext.Terminal(first.Name), first.Port)
	}
	address, err := lookup.Finder(func(context.Context, string) ([]fabric.Address, error) { return found, err }).One(ctx, word, 0)
	return address.LID, note, err
}

// parseLID leaves a long number for a GUID. A leading zero does not make it octal.
func parseLID(word string) (number uint64, isNumber bool) {
	if digits, isHex := strings.CutPrefix(strings.ToLower(word), "0x"); isHex {
		number, err := strconv.ParseUint(digits, 16, 16)
		return number, err == nil && len(digits) <= len("ffff")
	}
	number, err := strconv.ParseUint(word, 10, 64)
	return number, err == nil && len(word) < bareGUIDDigits
}

func find(ctx context.Context, directory *lookup.Directory, word string) ([]fabric.Address, error) {
	guid, err := mad.ParseGUID(word)
	prefixed := strings.HasPrefix(strings.ToLower(word), "0x") && !strings.Contains(word, ":")
	if err == nil && (prefixed || len(strings.ReplaceAll(word, ":", "")) == bareGUIDDigits) {
		return directory.FindGUID(ctx, guid)
	}
	return directory.Find(ctx, word)
}

// firstOfOneHost does not take adapters that bear the very same name for one host's.
func firstOfOneHost(found []fabric.Address) (first fabric.Address, several bool) {
	found = slices.DeleteFunc(slices.Clone(found), func(a fabric.Address) bool { return !a.LID.Assigned() })
	slices.SortFunc(found, func(a, b fabric.Address) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), cmp.Compare(a.Port, b.Port))
	})
	for i, a := range found {
		if a.Port == 0 || i > 0 && a.Name == found[i-1].Name && a.Node != found[i-1].Node {
			return first, false
		}
	}
	if len(found) < 2 {
		return first, false
	}
	return found[0], true
}
