package query_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/serve/fe"
	"pmdaib/internal/testutil/patest"
)

func TestAnExecutivesRatesAreOmniPaths(t *testing.T) {
	const focusPorts, rateByte, recordSize = 0xAA, 21, 192
	executive := patest.StartExecutive(t)
	client, err := fe.Dial(t.Context(), "tcp", executive.Address, nil)
	require.NoError(t, err)
	defer client.Close()
	for code, want := range map[byte]string{11: "12.5", 7: "37.5", 12: "50", 9: "75", 16: "100"} {
		link := make([]byte, recordSize)
		link[rateByte] = code
		executive.Hold(focusPorts, link)
		prepared, err := prepare(t, "focusPorts")
		require.NoError(t, err)
		answer, err := prepared.Run(t.Context(), client)
		require.NoError(t, err)
		var out strings.Builder
		require.NoError(t, answer.WriteJSON(&out))
		assert.Contains(t, out.String(), `"gbit_s": `+want+",")
	}
}
