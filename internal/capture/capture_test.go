package capture_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/capture"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/testenv"
)

const smallest = `{"format": "pmdaib capture", "version": 1, "devices": [{"ports": 2, "links": [{"port": 1}], "replies": [{"status": 4}]}]}`

func TestABadFileIsRefusedWithItsCause(t *testing.T) {
	_, err := capture.Read("good", strings.NewReader(smallest))
	require.NoError(t, err)
	for _, test := range [][3]string{
		{`"version": 1`, `"version": 2`, "version 2"},
		{"pmdaib capture", "other", "not a file from"},
		{"]}]}", "", "not a whole file"},
		{`"ports": 2`, `"ports": 300`, "300 ports"},
		{`"port": 1`, `"port": 3`, "no port 3"},
		{`"status": 4`, `"data": "00"`, "224 bytes"},
		{`"status": 4`, `"data": "xy"`, "invalid byte"},
	} {
		_, err := capture.Read("bad", strings.NewReader(strings.Replace(smallest, test[0], test[1], 1)))
		assert.ErrorContains(t, err, test[2])
	}
}

func FuzzRead(f *testing.F) {
	released, err := os.ReadFile(testenv.Data("released/v2/capture.json"))
	require.NoError(f, err)
	f.Add(smallest)
	f.Add(string(released))
	f.Fuzz(func(t *testing.T, text string) {
		if devices, err := capture.Read("fuzz", strings.NewReader(text)); err == nil {
			assert.Len(t, sim.FromCapture(devices).Nodes(), 2+2*len(devices))
		}
	})
}
