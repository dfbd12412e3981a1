// Package style_test checks the rules of this project that no linter knows.
package style_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/testenv"
)

// hiddenChanges finds each if and switch whose initialiser is not a declaration.
// A reader who scans conditions does not expect them to change anything.
func hiddenChanges(t *testing.T, path, source string) (found []token.Position) {
	t.Helper()
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, source, parser.SkipObjectResolution)
	require.NoError(t, err)
	for node := range ast.Preorder(file) {
		var initialiser ast.Stmt
		switch statement := node.(type) {
		case *ast.IfStmt:
			initialiser = statement.Init
		case *ast.SwitchStmt:
			initialiser = statement.Init
		case *ast.TypeSwitchStmt:
			initialiser = statement.Init
		}
		assignment, assigns := initialiser.(*ast.AssignStmt)
		if declares := assigns && assignment.Tok == token.DEFINE; initialiser != nil && !declares {
			found = append(found, files.Position(initialiser.Pos()))
		}
	}
	return found
}

// goFiles lists the module's source files, whatever their build constraints.
func goFiles(t *testing.T) (paths []string) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "build", "dist"}, path):
			return filepath.SkipDir
		case strings.HasSuffix(path, ".go"):
			paths = append(paths, path)
		}
		return nil
	}))
	return paths
}

func TestNoInitialiserChangesState(t *testing.T) {
	t.Chdir(testenv.Root())
	paths := goFiles(t)
	require.Contains(t, paths, "cmd/pmdaib/main.go")
	for _, path := range paths {
		source, err := os.ReadFile(path)
		require.NoError(t, err)
		for _, place := range hiddenChanges(t, path, string(source)) {
			t.Errorf("%s: move this statement to a line of its own; an initialiser may only declare", place)
		}
	}
}

func TestTheCheckTellsChangesFromDeclarations(t *testing.T) {
	for statement, want := range map[string]int{
		"if x = f(); x {}":                   1,
		"if n++; n > 1 {}":                   1,
		"if n += 2; n > 1 {}":                1,
		"if f(); x {}":                       1,
		"if c <- 1; x {}":                    1,
		"if x {} else if x = f(); x {}":      1,
		"switch x = f(); x {}":               1,
		"switch x = f(); y := x.(type) {}":   1,
		"go func() { if x = f(); x {} }()":   1,
		"if x := f(); x {}":                  0,
		"switch x := f(); y := x.(type) {}":  0,
		"for x = f(); x; x = f() { if x {}}": 0,
	} {
		assert.Len(t, hiddenChanges(t, "example.go", "package p; func _() { "+statement+" }"), want, statement)
	}
}
