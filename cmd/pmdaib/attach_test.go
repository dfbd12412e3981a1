package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/mad"
)

func TestMKeyFlags(t *testing.T) {
	const siteKey = 9
	key := func(args ...string) (mad.Key, error) {
		var a attachFlags
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		a.add(flags)
		require.NoError(t, flags.Parse(args))
		return a.key(siteKey)
	}
	file := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(file, []byte("0x20\r\n"), 0o600))
	for want, args := range map[mad.Key][]string{siteKey: nil, 0: {"-y", "0"}, 16: {"--m_key=0x10"}, 32: {"--m_key-file", file}} {
		got, err := key(args...)
		require.NoError(t, err)
		assert.Equal(t, uint64(want), uint64(got), args)
	}

	_, err := key("-y", "0xsecret")
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "secret")
	_, err = key("-y", "1", "--m_key-file", file)
	assert.ErrorContains(t, err, "not both")
}

func TestLongAttachFlagsLeaveTheLettersFree(t *testing.T) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	new(attachFlags).addLong(flags)
	flags.VisitAll(func(flag *pflag.Flag) { assert.Empty(t, flag.Shorthand, flag.Name) })
	assert.NoError(t, flags.Parse([]string{"--Ca", "mlx5_0", "--Port=2"}))
}
