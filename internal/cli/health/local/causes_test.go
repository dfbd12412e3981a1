package local

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/device/attach"
	"pmdaib/internal/device/host"
	"pmdaib/internal/finding"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/mad"
)

// brief is the timeout of a test in which some query is never answered.
const brief = 100 * time.Millisecond

func saQueries(f *sim.Fabric) (queries int) {
	for _, attribute := range []mad.Attribute{mad.AttrNodeRecord, mad.AttrLinkRecord, mad.AttrPortInfoRecord, mad.AttrPathRecord} {
		queries += f.Stats().Count(mad.ClassSA, attribute)
	}
	return queries
}

func TestTroubleInTheFabricIsOnlyANote(t *testing.T) {
	for name, c := range map[string]struct {
		cause func(*sim.Fabric)
		note  string
	}{
		"no subnet manager":      {(*sim.Fabric).Unconfigure, "no subnet manager has activated"},
		"a silent switch":        {func(f *sim.Fabric) { f.Node("leaf1").SetSilence(sim.Silent) }, "it is silent"},
		"a switch with an M_Key": {func(f *sim.Fabric) { f.Node("leaf1").SetMKey(7, true) }, "has an M_Key"},
		"a switch with a PM_Key": {func(f *sim.Fabric) { f.Node("leaf1").SetPMKey(7) }, "The far end of ibsim0:1 is not judged"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n, f := onFabric(t)
			n.healthy()
			c.cause(f)
			n.Timeout = brief
			n.healthy().says(c.note)

			// Nor may it hide a fault, or a drained node would be taken back.
			f.Origin().SetLink(narrow)
			n.warns(finding.LinkDegraded).says("leaf1 port 1")
			assert.Zero(t, saQueries(f))
		})
	}
}

func TestADeadSACostsNothing(t *testing.T) {
	n, f := onFabric(t)
	f.StopSM()
	assert.Empty(t, n.healthy().Notes)
}

func TestAKeyedSwitchGetsFewSMPsUntilTheConfigHasItsKey(t *testing.T) {
	n, f := onFabric(t)
	leaf, patient := f.Node("leaf1"), n.Timeout
	leaf.SetMKey(7, true)
	n.Timeout = brief
	n.healthy()
	assert.LessOrEqual(t, leaf.KeyViolations(), 2)

	n.Timeout = patient
	key := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(key, []byte("7\n"), 0o600))
	n.configure("mkey_file = " + key)
	assert.Empty(t, n.healthy().Notes)

	require.NoError(t, os.WriteFile(key, fmt.Appendf(nil, "%v 0x7\n", leaf.GUID), 0o600))
	n.configure("guid2mkey = " + key)
	f.Origin().SetLink(narrow)
	n.warns(finding.LinkDegraded).says("both ends have enabled")
	assert.LessOrEqual(t, saQueries(f), 3)
}

func TestErrorsOfASilentEndCountOnceItAnswers(t *testing.T) {
	n, f := onFabric(t)
	patient := n.Timeout
	n.healthy()
	f.Node("leaf1").SetSilence(sim.Silent)
	f.Origin().Peer().Add(mad.SymbolErrors, 100)
	n.Timeout = brief
	n.healthy()
	f.Node("leaf1").SetSilence(sim.Answers)
	n.Timeout = patient
	n.warns(finding.LinkErrors)
}

func TestAPortThatWillNotOpenIsJudgedFromSysfs(t *testing.T) {
	n, _ := onTree(t)
	n.open = func(*attach.Source, *host.Port) (*attach.Conn, error) { return nil, os.ErrPermission }
	n.healthy().says("2 links up").says("The far end of mlx5_0:1 is not judged: permission denied")
}

func TestAnUnreadableStateIsNoFault(t *testing.T) {
	n, tree := onTree(t)
	n.Ports = 2
	n.healthy()
	tree.Refuse("mlx5_0/ports/1/link_layer")
	n.healthy().says("mlx5_0:1 is not judged")
	tree.Refuse("mlx5_1/ports/1/state")
	tree.Refuse("mlx5_1/ports/1/phys_state")
	n.expect(finding.Unknown, finding.Blind)
}

func TestNoSimulatorIsUnknown(t *testing.T) {
	n := newNode(t)
	n.Ibsim, n.Ports = ibtest.SocketName(), 1
	n.expect(finding.Unknown, finding.Blind).says("pmdaib: Could not tell: ")
}

func TestAHungDriverCannotHoldUpTheCheck(t *testing.T) {
	n, _ := onTree(t)
	release := make(chan struct{})
	defer close(release)
	// The abandoned check must not write to a folder that the test is deleting.
	n.StateFolder, n.deadline = os.DevNull, brief
	n.open = func(*attach.Source, *host.Port) (*attach.Conn, error) {
		<-release
		return nil, errors.ErrUnsupported
	}
	n.expect(finding.Unknown, finding.Blind).says("did not end within 100ms")
}

func TestABadConfigLeavesTheLastSoundOneInForce(t *testing.T) {
	n, f := onFabric(t)
	n.configure("max_symbol_errors = many")
	n.healthy().says("The config is faulty")
	n.configure("max_symbol_errors = 1000/1m")
	n.healthy()
	n.configure("max_symbol_errors = 1,000/1m")
	f.Origin().Add(mad.SymbolErrors, 500)
	n.healthy().says("last sound config")
	f.Origin().Add(mad.SymbolErrors, 501)
	n.warns(finding.LinkErrors)
}

func TestALostConfigStillLeavesOutItsDevices(t *testing.T) {
	n, tree := onTree(t)
	n.healthy()
	n.configure("exclude_devices = mlx5_1")
	setDown(tree, "mlx5_1")
	n.healthy()
	require.NoError(t, os.Remove(n.ConfigPath))
	n.healthy().says("The config is faulty")
}

func TestAConfigProgramRunsOnlyIfItIsNamed(t *testing.T) {
	n, _ := onTree(t)
	program := filepath.Join(t.TempDir(), "config")
	require.NoError(t, os.WriteFile(program, []byte("#!/bin/sh\n: >\"$0.ran\"\necho exclude_devices = mlx5_1\n"), 0o700))
	n.Agent.ConfigPath = program
	n.healthy().says("2 links up").says("is a program")
	assert.NoFileExists(t, program+".ran")
	n.ConfigPath = program
	n.healthy().says("1 link up")

	n.configure("exclude_devices = mlx5_*")
	n.Agent.ConfigPath, n.ConfigPath = n.ConfigPath, ""
	n.expect(finding.Unknown, finding.Blind)
}

func TestErrorsThatCannotBeSavedDrainNobody(t *testing.T) {
	n, f := onFabric(t)
	n.healthy()
	require.NoError(t, os.Mkdir(n.statePath()+".new", 0o700))
	f.Origin().Add(mad.SymbolErrors, 100)
	n.healthy().says("cannot be remembered")
	f.Origin().SetLink(narrow)
	n.warns(finding.LinkDegraded)
}

func TestAFolderThatOthersCanWriteIsNotTrusted(t *testing.T) {
	n, tree := onTree(t)
	n.healthy()
	setDown(tree, "mlx5_1")
	require.NoError(t, os.Chmod(n.StateFolder, 0o777))
	n.healthy().says("another user can write to")
}

func TestAStateOfNoUseIsReplaced(t *testing.T) {
	n, _ := onTree(t)
	for _, text := range []string{"", `{"version": 3}`, `{"version": 1, "ports": [null]}`} {
		require.NoError(t, os.WriteFile(n.statePath(), []byte(text), 0o600))
		n.healthy().says("Earlier checks are forgotten")
		assert.NotContains(t, n.healthy().text, "forgotten")
	}
}

func TestSimulatedHostsShareNoState(t *testing.T) {
	n, f := onFabric(t)
	n.healthy()
	f.Origin().Add(mad.SymbolErrors, 100)
	t.Setenv("SIM_HOST", "node02")
	n.healthy()
	t.Setenv("SIM_HOST", "")
	n.warns(finding.LinkErrors)
}

func TestChecksTakeTurns(t *testing.T) {
	n, f := onFabric(t)
	n.healthy()
	f.Origin().Add(mad.SymbolErrors, 6)
	var checks sync.WaitGroup
	for range 8 {
		checks.Go(func() {
			report := Check(t.Context(), n.Options)
			assert.Empty(t, report.Findings)
			assert.Empty(t, report.Notes)
		})
	}
	checks.Wait()
	f.Origin().Add(mad.SymbolErrors, 5)
	n.warns(finding.LinkErrors).says("counted 11 symbol errors")
}

func TestACheckThatWaitsInVainForItsTurnStillRemembers(t *testing.T) {
	n, tree := onTree(t)
	n.healthy()
	other := &stateFile{path: n.statePath()}
	require.NoError(t, other.takeLock(t.Context()))
	defer other.close()
	setDown(tree, "mlx5_1")
	n.deadline = 4 * time.Second
	n.hasLost().says("another check is running")
}

func TestAStateOfTheFirstVersionIsUnderstood(t *testing.T) {
	const saved = `{"version": 1, "ports": [
		{"seat": {"Device": "mlx5_7", "Fixed": true}, "number": 1, "guid": "0x0000000000000007", "last_up": "2026-03-01T11:00:00Z"},
		{"seat": {"Device": "mlx5_0", "Fixed": true}, "number": 1, "best": {"Width": 2, "Speed": 8}, "holds": [
			{"symbol_errors": {"since": "2026-03-01T11:59:00Z", "latest": {"from": "2026-03-01T11:58:00Z", "to": "2026-03-01T11:59:00Z", "count": 77}}}, null]}]}`
	n, _ := onTree(t)
	require.NoError(t, os.WriteFile(n.statePath(), []byte(saved), 0o600))
	n.expect(finding.Verdict(finding.Critical), finding.LinkDown, finding.LinkErrors, finding.LinkDegraded).
		says("mlx5_7:1 has gone").says("77 symbol errors in 1m").says("not 4xNDR")
}

func TestAStateOfTheSecondVersionIsUnderstood(t *testing.T) {
	const saved = `{"version": 2, "ports": [{"seat": {"Device": "mlx5_0", "Fixed": true}, "number": 1, "boot": "first",
		"run": {"losses": {"from": "2026-03-01T11:40:00Z", "to": "2026-03-01T11:55:00Z", "count": 4}, "retrains": 3, "unwitnessed": 3}}]}`
	n, _ := onTree(t)
	require.NoError(t, os.WriteFile(n.statePath(), []byte(saved), 0o600))
	n.healthy().says("mlx5_0:1 has gone down 4 times in 15m")
}

func TestASilentEndIsExcusedForARebootThatItMissed(t *testing.T) {
	n, f := onFabric(t)
	patient := n.Timeout
	n.healthy()
	f.Node("leaf1").SetSilence(sim.SilentToSMPs)
	f.Origin().Peer().Add(mad.SymbolErrors, 100)
	n.Timeout, n.boot = brief, "second"
	n.healthy()
	f.Node("leaf1").SetSilence(sim.Answers)
	n.Timeout = patient
	n.healthy()
}
