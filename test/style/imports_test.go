package style_test

import (
	"go/parser"
	"go/token"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/testenv"
)

const module = "pmdaib/"

// importRule keeps some packages from others. Both are lists of import paths,
// without the module's name, and each path includes the packages below it.
type importRule struct {
	why         string
	from, never string
	// except holds the packages among from that the rule spares.
	except string
	// direct rules allow an import by way of another package of the module.
	direct bool
}

// The stages that follow each one. Data flows from the device through mad, read,
// snapshot and analysis to metrics and serve.
const (
	afterServe    = "internal/daemon internal/cli cmd"
	afterMetrics  = "internal/serve " + afterServe
	afterAnalysis = "internal/metrics " + afterMetrics
	afterSnapshot = "internal/analysis " + afterAnalysis
	// A snapshot is what read makes, so it is read that imports snapshot, and not the other way round.
	readAndAfter = "internal/read internal/snapshot " + afterSnapshot
)

var importRules = []importRule{
	{why: "mad and umad are libraries that know nothing of PCP or of the agent", from: "mad umad", never: "pmda internal github.com/performancecopilot"},
	{why: "mad works over any transport", from: "mad", never: "umad"},
	{why: "pmda is a library that knows nothing of InfiniBand", from: "pmda internal/pcp", never: "mad umad"},
	{why: "a device is only a way to a port", from: "internal/device", never: "pmda internal/fabric internal/config internal/store " + readAndAfter},
	{why: "topology, config and stored state lie below the flow", from: "internal/fabric internal/finding internal/config internal/store", never: "internal/device " + readAndAfter},
	{why: "small tools know nothing of what they are used for", from: "internal/pace internal/text", never: "mad pmda"},
	{why: "read knows nothing of what becomes of its snapshots", from: "internal/read", never: afterSnapshot},
	{why: "a snapshot is plain data", from: "internal/snapshot", never: "pmda internal/read internal/store " + afterSnapshot},
	{why: "analysis is made of functions of snapshots", from: "internal/analysis", never: "pmda internal/read internal/store " + afterAnalysis},
	{
		why: "snapshot and analysis do no I/O", from: "internal/snapshot internal/analysis", direct: true,
		never: "os io bufio net log syscall golang.org/x/sys go.uber.org/zap umad internal/device/attach internal/device/ibsim",
	},
	{why: "analysis touches no device", from: "internal/analysis", never: "internal/device", direct: true},
	{why: "metrics come from snapshots, and send no MAD", from: "internal/metrics", never: "umad internal/device/attach internal/read " + afterMetrics},
	{why: "only the agent itself joins reading to serving", from: "internal/serve", except: "internal/serve/pcp", never: "internal/read internal/metrics"},
	{why: "serving knows nothing of the command line", from: "internal/serve", never: afterServe},
	{why: "the agent runs without the simulator", from: "internal/daemon", never: "internal/sim internal/cli"},
	{why: "Grafana's SDK only writes the dashboards", from: "cmd", never: "github.com/grafana"},
	{
		why: "tests' helpers stay out of the product", from: "cmd internal mad pmda umad", except: "internal/testutil",
		never: "internal/testutil testing github.com/stretchr/testify",
	},
}

func within(path, list string) bool {
	return slices.ContainsFunc(strings.Fields(list), func(root string) bool { return path == root || strings.HasPrefix(path, root+"/") })
}

// importGraph holds the imports of each of the module's packages, apart from its tests.
type importGraph map[string][]string

func readImports(t *testing.T) importGraph {
	graph := importGraph{}
	for _, path := range goFiles(t) {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		require.NoError(t, err)
		imports := graph[filepath.Dir(path)]
		for _, spec := range file.Imports {
			imports = append(imports, strings.TrimPrefix(strings.Trim(spec.Path.Value, `"`), module))
		}
		graph[filepath.Dir(path)] = imports
	}
	return graph
}

// breaches returns, for each package that breaks a rule, the shortest chain of imports by which it does.
func (graph importGraph) breaches(rule importRule) (found []string) {
	for _, start := range slices.Sorted(maps.Keys(graph)) {
		if within(start, rule.from) && !within(start, rule.except) {
			if chain := graph.chain(start, rule); chain != "" {
				found = append(found, chain)
			}
		}
	}
	return found
}

func (graph importGraph) chain(start string, rule importRule) string {
	chains := map[string]string{start: start}
	for queue := []string{start}; len(queue) > 0; queue = queue[1:] {
		for _, imported := range graph[queue[0]] {
			chain := chains[queue[0]] + " -> " + imported
			if within(imported, rule.never) {
				return chain
			}
			if !rule.direct && chains[imported] == "" {
				chains[imported], queue = chain, append(queue, imported)
			}
		}
	}
	return ""
}

func TestImportsFollowTheFlow(t *testing.T) {
	t.Chdir(testenv.Root())
	graph := readImports(t)
	require.Contains(t, graph["internal/read"], "internal/snapshot")
	for _, rule := range importRules {
		assert.Empty(t, graph.breaches(rule), rule.why)
		// A rule about a folder that has moved would hold for ever.
		for path := range strings.FieldsSeq(rule.from + " " + rule.except + " " + rule.never) {
			if within(path, "internal") {
				assert.DirExists(t, path, rule.why)
			}
		}
	}
}

func TestTheCheckFollowsChainsOfImports(t *testing.T) {
	graph := importGraph{"a/one": {"fmt", "b"}, "a/two": {"cat"}, "a/spared": {"c"}, "b": {"c/deep"}}
	rule := importRule{from: "a", except: "a/spared", never: "c"}
	assert.Equal(t, []string{"a/one -> b -> c/deep"}, graph.breaches(rule))
	rule.direct, rule.except = true, ""
	assert.Equal(t, []string{"a/spared -> c"}, graph.breaches(rule))
}
