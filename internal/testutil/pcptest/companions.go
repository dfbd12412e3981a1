package pcptest

import (
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/testenv"
	"pmdaib/pmda"
)

// LinkCompanions puts the files under pcp/ in place, as Install does. It returns
// the further variables with which PCP's tools find them.
func (p *PMCD) LinkCompanions() []string {
	p.t.Helper()
	env := []string{
		"PCP_SYSCONF_DIR=" + p.Path("etc"), "HOME=" + p.Path("tmp"),
		"PATH=/usr/bin:" + os.Getenv("PATH"), // pmrep needs the system's Python
	}
	agentDir := p.Path("var/pmdas/infiniband")
	require.NoError(p.t, os.CopyFS(filepath.Join(agentDir, "pcp"), os.DirFS(filepath.Join(testenv.Root(), "pcp"))))
	require.NoError(p.t, os.Mkdir(p.Path("etc"), 0o755))
	link := p.Command("sh", "-c", `cd "$1"; . /etc/pcp.env; . "$2"; link_companions`, "sh", agentDir, filepath.Join(testenv.Root(), "packaging/setup.sh"))
	link.Env = append(link.Env, env...)
	output, err := link.CombinedOutput()
	require.NoError(p.t, err, "%s", output)

	// pmieconf's actions and defaults are PCP's own.
	pcp, err := pmda.LoadConfig()
	require.NoError(p.t, err)
	globals := filepath.Join(pcp.Get("PCP_VAR_DIR"), "config/pmieconf/global")
	require.NoError(p.t, os.Symlink(globals, p.Path("var/config/pmieconf/global")))
	return env
}
