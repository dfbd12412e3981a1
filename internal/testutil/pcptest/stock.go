package pcptest

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/pcp/pmcd"
	"pmdaib/internal/testutil/testenv"
)

// Stock describes PCP's own InfiniBand agent, from the package unpacked at
// $PMDAIB_STOCK_ROOT, or else at build/stock. To put it on ibsim, pass
// LD_PRELOAD and IBSIM_SOCKNAME in env. It has no help text without
// [PMCD.InstallStockHelp].
func Stock(t testing.TB, env []string, args ...string) pmcd.Agent {
	t.Helper()
	dir := stockFolder(t)
	return infiniBand(t, dir, env, append([]string{filepath.Join(dir, "pmdaib"), "-d", "91"}, args...))
}

// InstallStockHelp compiles the stock agent's help text, as its Install does.
func (p *PMCD) InstallStockHelp() {
	p.t.Helper()
	namespace := p.Path("stock.pmns")
	text := "#define IB 91\nroot { infiniband }\n" + Stock(p.t, nil).PMNS
	require.NoError(p.t, os.WriteFile(namespace, []byte(text), 0o644))
	require.NoError(p.t, os.MkdirAll(p.Path("var/pmdas/infiniband"), 0o755))
	p.Run("newhelp", "-n", namespace, "-o", p.Path("var/pmdas/infiniband/help"), filepath.Join(stockFolder(p.t), "help"))
}

func stockFolder(t testing.TB) string {
	t.Helper()
	root := cmp.Or(os.Getenv("PMDAIB_STOCK_ROOT"), filepath.Join(testenv.Root(), "build", "stock"))
	dir := filepath.Join(root, "usr/lib/pcp/pmdas/infiniband")
	if _, err := os.Stat(filepath.Join(dir, "pmdaib")); err != nil {
		testenv.Missing(t, "the stock agent in "+dir)
	}
	return dir
}
