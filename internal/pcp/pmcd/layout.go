package pmcd

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// folders maps the settings that a private pmcd overrides to their place in
// its directory.
var folders = [...]struct{ setting, path string }{
	{"PCP_VAR_DIR", "var"},
	{"PCP_PMDAS_DIR", "var/pmdas"},
	{"PCP_TMP_DIR", "tmp"},
	{"PCP_TMPFILE_DIR", "tmp"},
	{"PCP_RUN_DIR", "run"},
	{"PCP_LOG_DIR", "log"},
}

// makeFolders lays out the directory and sets the environment that points at it.
func (s *Server) makeFolders() error {
	for _, dir := range []string{"var/config/pmda", "var/pmdas", "tmp/mmv", "tmp/pmlogger", "run", "log/pmcd"} {
		if err := os.MkdirAll(s.Path(dir), 0o755); err != nil {
			return err
		}
	}
	// The pmcd agent looks for its help text here.
	if err := os.Symlink(filepath.Join(s.pcp.Get("PCP_PMDAS_DIR"), "pmcd"), s.Path("var/pmdas/pmcd")); err != nil {
		return err
	}
	installed, err := os.ReadFile(s.pcp.Path)
	if err != nil {
		return err
	}
	// The speed library ignores the environment, so without a pcp.conf of its
	// own an agent would overwrite the MMV files of an installed one.
	conf := string(installed)
	for _, folder := range folders {
		setting := folder.setting + "=" + s.Path(folder.path)
		conf = strings.ReplaceAll(conf, "\n"+folder.setting+"=", "\n#") + "\n" + setting + "\n"
		s.env = append(s.env, setting)
	}
	s.env = append(s.env, "PCP_CONF="+s.Path("pcp.conf"), "PMCD_SOCKET="+s.Socket(), "PMCD_ROOT_AGENT=0")
	return os.WriteFile(s.Path("pcp.conf"), []byte(conf), 0o644)
}

// configure writes pmcd's list of agents, its namespace and the agent's launcher.
func (s *Server) configure(agent Agent) error {
	namespace, err := os.ReadFile(filepath.Join(s.pcp.Get("PCP_VAR_DIR"), "pmns", "root_pmcd"))
	if err != nil {
		return err
	}
	root := strings.Replace(string(namespace), "root {", "root {\n\tmmv\t70:*:*\n\t"+agent.Name, 1) +
		fmt.Sprintf("\n#define %s %d\n%s\n", agent.Symbol, agent.Domain, agent.PMNS)

	// A launcher keeps the agent's environment from pmcd, and its arguments
	// from pmcd.conf's parser, which splits them at spaces.
	launcher := fmt.Sprintf("echo $$ >%s\nexec env %s %s\n", quote(s.Path(agentPIDFile)), quote(agent.Env...), quote(agent.Command...))
	conf := fmt.Sprintf("pmcd 2 dso pmcd_init %[1]s/pmcd/pmda_pmcd.so\nmmv 70 dso mmv_init %[1]s/mmv/pmda_mmv.so\n"+
		"%[2]s %[3]d pipe binary /bin/sh %[4]s\n", s.pcp.Get("PCP_PMDAS_DIR"), agent.Name, agent.Domain, s.Path("agent.sh"))
	return errors.Join(
		os.WriteFile(s.Path("root"), []byte(root), 0o644),
		os.WriteFile(s.Path("agent.sh"), []byte(launcher), 0o600),
		os.WriteFile(s.Path("pmcd.conf"), []byte(conf), 0o644),
		os.MkdirAll(s.Path("var/pmdas", agent.Name), 0o755),
	)
}

func quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}
