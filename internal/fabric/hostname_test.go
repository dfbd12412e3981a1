package fabric_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/fabric"
)

func TestHostName(t *testing.T) {
	for name, want := range map[string]string{
		"gpu003 mlx5_0":        "gpu003",
		" gpu003\tHCA-1":       "gpu003",
		"leaf1":                "leaf1",
		"MF0;leaf1:MQM8700/U1": "leaf1",
		"mf0;leaf1:mqm8700/u1": "leaf1",
		"MF0;:MQM8700/U1":      "MF0;:MQM8700/U1",
		"rack1;leaf1:a":        "rack1;leaf1:a",
		" ":                    "",
	} {
		assert.Equal(t, want, fabric.HostName(name), name)
	}
}
