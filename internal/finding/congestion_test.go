package finding

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWhatIsKeptOfHeldUpHostsIsBounded(t *testing.T) {
	at := func(minute int) time.Time { return time.Unix(60*int64(minute), 0) }
	a, b, c := End{GUID: 1}, End{GUID: 2}, End{GUID: 3}
	var held []HeldUp
	note := func(minute int, waiting ...End) {
		held = NoteHeldUp(held, waiting, Spell{at(minute), at(minute)}, time.Minute, 2)
	}
	for _, minute := range []int{0, 1, 10, 20, 30, 40} {
		note(minute, a)
	}
	published := held
	note(41, a)
	assert.Equal(t, []Spell{{at(0), at(10)}, {at(20), at(20)}, {at(30), at(30)}, {at(40), at(41)}}, held[0].Spells)
	assert.Equal(t, at(40), published[0].Spells[3].Until)

	note(50, b)
	note(60, c)
	f := &Finding{Kind: Congestion, Seen: at(60), HeldUp: held}
	assert.Equal(t, []End{c, b}, f.AsDuring(at(0), at(60)).Behind)
	assert.Equal(t, []End{c}, f.AsDuring(at(61), at(62)).Behind, "while it is held open")
}
