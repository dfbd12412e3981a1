package store

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// The file's checksum keeps damage from these bytes, so no test of a whole file reaches their parser.
func FuzzPackedLinks(f *testing.F) {
	packed := appendLink(nil, &releasedFabric()[1])
	f.Add(packed)
	f.Add(packed[:len(packed)/2])
	f.Add([]byte{7, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1})
	f.Fuzz(func(t *testing.T, packed []byte) {
		node := nodeLinks{GUID: 1, Packed: packed}
		links := node.all()
		require.Len(t, links, node.count())
		for _, link := range links {
			again := nodeLinks{GUID: 1, Packed: appendLink(nil, &link)}
			require.Equal(t, []Link{link}, again.all())
			if reading, ok := link.Last.Unpack(); ok {
				repacked, _ := reading.Pack().Unpack()
				require.Equal(t, reading, repacked)
			}
		}
	})
}
