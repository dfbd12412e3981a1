// Package hosttest builds sysfs trees for tests, and unpacks captured ones.
package hosttest

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Tree is a root for IB_STATSPATH. Its methods take paths from sys/class/infiniband.
type Tree struct {
	Root string
	t    testing.TB
}

// Files maps paths to their text, less the final newline.
type Files map[string]string

// NewTree returns a tree with no devices.
func NewTree(t testing.TB) Tree { return Tree{t.TempDir(), t} }

// Path returns the full path of a file.
func (tree Tree) Path(file string) string {
	return filepath.Join(tree.Root, "sys/class/infiniband", file)
}

// replace removes a file, and returns its full path with the folders made.
func (tree Tree) replace(file string) string {
	path := tree.Path(file)
	require.NoError(tree.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(tree.t, os.RemoveAll(path))
	return path
}

// Write creates or replaces files under a folder.
func (tree Tree) Write(dir string, files Files) {
	for file, text := range files {
		require.NoError(tree.t, os.WriteFile(tree.replace(dir+"/"+file), []byte(text+"\n"), 0o644))
	}
}

// Add creates an adapter with one active HDR port, then writes files over it.
func (tree Tree) Add(device, driver string, files Files) {
	tree.Write(device, Files{
		"node_type":          "1: CA",
		"ports/1/link_layer": "InfiniBand",
		"ports/1/state":      "4: ACTIVE",
		"ports/1/phys_state": "5: LinkUp",
		"ports/1/rate":       "200 Gb/sec (4X HDR)",
	})
	tree.Write(device, files)
	require.NoError(tree.t, os.Symlink("../../../bus/pci/drivers/"+driver, tree.replace(device+"/device/driver")))
}

// Remove deletes a file or a device.
func (tree Tree) Remove(file string) { tree.replace(file) }

// Refuse makes every read of a file fail.
func (tree Tree) Refuse(file string) { require.NoError(tree.t, os.Mkdir(tree.replace(file), 0o755)) }

// Hang makes every read of a file block, until release is called or the test ends.
func (tree Tree) Hang(file string) (release func()) {
	path, pipe := tree.replace(file), filepath.Join(tree.t.TempDir(), "pipe")
	require.NoError(tree.t, unix.Mkfifo(pipe, 0o644))
	writer, err := os.OpenFile(pipe, os.O_RDWR, 0)
	require.NoError(tree.t, err)
	require.NoError(tree.t, os.Symlink(pipe, path))
	release = func() {
		_ = os.Remove(pipe) // these fail only the second time
		_ = writer.Close()
	}
	tree.t.Cleanup(release)
	return release
}

// Text returns a file's text, or false if there is no such file.
func (tree Tree) Text(file string) (string, bool) {
	content, err := os.ReadFile(tree.Path(file))
	return strings.TrimSpace(string(content)), err == nil
}

// Number returns a file's number, or false if it holds none.
func (tree Tree) Number(file string) (uint64, bool) {
	text, _ := tree.Text(file)
	number, err := strconv.ParseUint(text, 10, 64)
	return number, err == nil
}

// Glob returns the files that match a pattern.
func (tree Tree) Glob(pattern string) []string {
	paths, err := filepath.Glob(tree.Path(pattern))
	require.NoError(tree.t, err)
	for i, path := range paths {
		paths[i] = strings.TrimPrefix(path, tree.Path("")+"/")
	}
	return paths
}
