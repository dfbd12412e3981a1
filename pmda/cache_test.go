package pmda_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/testenv"
	"pmdaib/pmda"
)

const stockCache = "2 0 2147483647\n0 1700000000 mlx5_0:1\n3 1700000001 [0a1b] two words\n12 1700000002 mlx5_0:12\n"

func fileWith(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "91.1")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func contents(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func load(t testing.TB, path string) *pmda.Cache {
	t.Helper()
	cache, err := pmda.LoadCache(path)
	require.NoError(t, err)
	return cache
}

func numbers(t testing.TB, cache *pmda.Cache, names ...string) (all []int32) {
	t.Helper()
	for _, name := range names {
		number, err := cache.Number(name)
		require.NoError(t, err)
		all = append(all, number)
	}
	return all
}

func TestCacheKeepsNumbersByFirstWord(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config", "pmda", "91.3")
	cache := load(t, path)
	assert.Equal(t, []int32{0, 1, 0}, numbers(t, cache, "0x1:1 old\nname", "0x1:2", "0x1:1 new"))
	require.NoError(t, cache.Save())
	assert.Regexp(t, `^2 0 2147483647\n0 \d+ 0x1:1\n1 \d+ 0x1:2\n$`, contents(t, path))

	cache = load(t, path)
	assert.Equal(t, []int32{1, 0}, numbers(t, cache, "0x1:2 named", "0x1:1"))
	require.NoError(t, os.Remove(path))
	require.NoError(t, cache.Save())
	assert.NoFileExists(t, path, "nothing changed, so nothing is written")
}

func TestCacheReadsStockFiles(t *testing.T) {
	for name, text := range map[string]string{
		"clean":       stockCache,
		"version 1":   strings.Replace(stockCache, "2 0 2147483647", "1 0", 1),
		"fills holes": strings.Replace(stockCache, "2 0", "2 1", 1),
		"BOM, CRLF":   "\ufeff" + strings.ReplaceAll(stockCache, "\n", "\r\n"),
		"blank lines": "\n" + strings.ReplaceAll(stockCache, "\n", " \n\n"),
		"tabs":        strings.ReplaceAll(stockCache, " 17", "\t17"),
		"damaged":     strings.Replace(stockCache, "\n3", "\nnonsense\n0 1 clash\n3", 1) + "5 1 two again\n\x00\x00",
	} {
		path := fileWith(t, text)
		cache := load(t, path)
		assert.Equal(t, []int32{0, 3, 12, 13}, numbers(t, cache, "mlx5_0:1", "two", "mlx5_0:12", "clash"), name)
		require.NoError(t, cache.Save())
		assert.Contains(t, contents(t, path), "1700000001 [0a1b] two words\n", name)
	}
}

func TestCacheCutAnywhereMisleadsNobody(t *testing.T) {
	owners := map[string]int32{"mlx5_0:1": 0, "two": 3, "mlx5_0:12": 12}
	for size := range len(stockCache) {
		path := fileWith(t, stockCache[:size])
		cache := load(t, path)
		for _, word := range strings.Fields("m mlx5_0: mlx5_0:1 mlx5_0:12 tw two") {
			if number, ok := cache.Lookup(word); ok {
				require.Contains(t, owners, word)
				require.Equal(t, owners[word], number)
			}
		}
		if strings.Contains(stockCache[:size], "\n12 ") {
			require.NoError(t, cache.Save())
			reloaded := load(t, path)
			require.Equal(t, []int32{0, 3}, numbers(t, reloaded, "mlx5_0:1", "two"))
			require.NotContains(t, numbers(t, reloaded, newNames(20)...), int32(12))
		}
	}
}

func newNames(count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprint("new", i)
	}
	return names
}

func TestADamagedLineRetiresItsNumberAndMovesNoOther(t *testing.T) {
	for lines, want := range map[string][]int32{
		"50000000 garbled\n":                         {13, 14, 15},
		"2147483647 garbled\n":                       {13, 14, 15},
		"50000000 1700000003 two\n":                  {13, 14, 15},
		"50000000 1700000003 retired-50000000\n":     {13, 14, 15},
		"2147483647 1700000003 retired-2147483647\n": {13, 14, 15},
		"14 1700000003 retired-14\n":                 {13, 15, 16},
		"16 garbled\n13 garbled\n13 again\n14\x00\n": {14, 15, 17},
		"20 garbled\n20 1700000003 sound\n":          {21, 22, 23},
		"20 1700000003 retired-7\n":                  {21, 22, 23},
	} {
		assert.Equal(t, want, numbers(t, load(t, fileWith(t, stockCache+lines)), newNames(3)...), lines)

		// The same holds with a restart after each new number.
		path := fileWith(t, stockCache+lines)
		for i, name := range newNames(3) {
			cache := load(t, path)
			assert.Equal(t, []int32{0, 3, 12, want[i]}, numbers(t, cache, "mlx5_0:1", "two", "mlx5_0:12", name), lines)
			require.NoError(t, cache.Save())
		}
	}
}

func TestARetiredNumberIsNotGivenOutAsTheLastOne(t *testing.T) {
	cache := load(t, fileWith(t, "2 0 2147483647\n2147483645 1 sound\n2147483647 garbled\n"))
	assert.Equal(t, []int32{2147483646}, numbers(t, cache, "last"))
	_, err := cache.Number("more")
	assert.ErrorContains(t, err, "no instance number left")
}

// Among this many names, some twenty pairs share a hash in the cache's index.
func TestEachOfManyNamesKeepsItsOwnNumber(t *testing.T) {
	names, path := newNames(400_000), fileWith(t, "")
	cache := load(t, path)
	for range 2 {
		for want, name := range names {
			if got, err := cache.Number(name); err != nil || int(got) != want {
				require.Failf(t, "wrong number", "%s has %d: %v", name, got, err)
			}
		}
		require.NoError(t, cache.Save())
		cache = load(t, path)
	}
}

func TestCacheLeavesAnUnreadableFileAlone(t *testing.T) {
	huge := fileWith(t, stockCache)
	require.NoError(t, os.Truncate(huge, pmda.MaxCacheSize+1))
	loop := filepath.Join(t.TempDir(), "loop")
	require.NoError(t, os.Symlink(loop, loop))
	for path, want := range map[string]string{
		fileWith(t, "3 0 9\n0 1 a\n"): "version 1 or 2",
		fileWith(t, "hello"):          "version 1 or 2",
		huge:                          "limit of 128 MiB",
		loop:                          "too many levels",
	} {
		before, err := os.Lstat(path)
		require.NoError(t, err)
		cache, err := pmda.LoadCache(path)
		require.ErrorContains(t, err, want)
		assert.Equal(t, []int32{0}, numbers(t, cache, "new"))
		require.ErrorContains(t, cache.Save(), want)
		after, err := os.Lstat(path)
		require.NoError(t, err)
		assert.True(t, os.SameFile(before, after) && before.Size() == after.Size())
	}
}

func TestCacheRefusesWhatItCannotKeep(t *testing.T) {
	cache := load(t, fileWith(t, "2 0 0\n"))
	for _, name := range []string{"", " a", "[a]", "a\nb", "a\x00", "\ta", strings.Repeat("a", 1000)} {
		_, err := cache.Number(name)
		require.ErrorContains(t, err, "cannot name an instance")
	}
	assert.Equal(t, []int32{0}, numbers(t, cache, "last"))
	_, err := cache.Number("more")
	assert.ErrorContains(t, err, "no instance number left")
}

func TestCacheSurvivesAReadOnlyFolder(t *testing.T) {
	path := fileWith(t, stockCache)
	cache := load(t, path)
	numbers(t, cache, "new")

	// Permissions do not bind root, so this thread acts as somebody else.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	require.NoError(t, os.Chmod(filepath.Dir(path), 0o555))
	require.NoError(t, syscall.Setfsuid(65534))
	err := cache.Save()
	require.NoError(t, syscall.Setfsuid(os.Geteuid()))
	require.NoError(t, os.Chmod(filepath.Dir(path), 0o755))
	require.ErrorIs(t, err, os.ErrPermission)

	assert.Equal(t, stockCache, contents(t, path))
	require.NoError(t, cache.Save())
	assert.Regexp(t, `\n13 \d+ new\n$`, contents(t, path))
}

// A limit on file size fails a write half-way, as a full disk does.
func TestCacheSurvivesAFailedWrite(t *testing.T) {
	before := stockCache + "13 1 " + strings.Repeat("x", 950) + "\n"
	path := fileWith(t, before)
	output, err := grower(t, path, "ulimit -f 1").CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(output), "file too large")
	assert.Equal(t, before, contents(t, path))
	files, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	assert.Len(t, files, 1)
}

func grower(t *testing.T, path, setUp string) *exec.Cmd {
	program, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), "sh", "-c", setUp+`; exec "$0"`, program)
	cmd.Env = append(os.Environ(), growVariable+"="+path)
	return cmd
}

// growVariable makes the test binary add to that cache until it is killed,
// and print each number once it is saved.
const growVariable = "PMDA_TEST_GROW"

func growForever(path string) error {
	cache, err := pmda.LoadCache(path)
	for i := 0; err == nil; i++ {
		name := fmt.Sprintf("%d-%d", os.Getpid(), i)
		var number int32
		number, err = cache.Number(name)
		if err == nil {
			err = cache.Save()
			fmt.Println(name, number)
		}
	}
	return err
}

func TestCacheSurvivesKill(t *testing.T) {
	testenv.Slow(t)
	path := fileWith(t, stockCache)
	saved := map[string]int32{"two": 3}
	for round := range 20 {
		cmd := grower(t, path, ":")
		out, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		var name string
		var number int32
		_, err = fmt.Fscanln(out, &name, &number)
		require.NoError(t, err)
		saved[name] = number
		time.Sleep(time.Duration(round) * 137 * time.Microsecond) // varies the moment of death
		require.NoError(t, cmd.Process.Kill())
		require.ErrorContains(t, cmd.Wait(), "killed")

		cache := load(t, path)
		for name, number := range saved {
			require.Equal(t, []int32{number}, numbers(t, cache, name))
		}
	}
}

func FuzzCache(f *testing.F) {
	f.Add(stockCache, "new name")
	f.Add("1 1\n7 0 a\n9", "retired-9")
	f.Fuzz(func(t *testing.T, text, name string) {
		path := fileWith(t, text)
		cache, loadErr := pmda.LoadCache(path)
		number, err := cache.Number(name)
		if loadErr != nil || err != nil {
			return
		}
		require.NoError(t, cache.Save())
		again, ok := load(t, path).Lookup(name)
		require.True(t, ok)
		require.Equal(t, number, again)
	})
}

func BenchmarkCache(b *testing.B) {
	for _, count := range []int{25_000, 250_000} {
		names, path := newToy(count).wideNames, fileWith(b, "")
		b.Run(fmt.Sprint("create ", count), func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, os.Remove(path))
				cache := load(b, path)
				for _, name := range names {
					if _, err := cache.Number(name); err != nil {
						b.Fatal(err)
					}
				}
				require.NoError(b, cache.Save())
			}
		})
		b.Run(fmt.Sprint("load ", count), func(b *testing.B) {
			for b.Loop() {
				load(b, path)
			}
		})
	}
}
