package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"pmdaib/internal/device/host"
	"pmdaib/internal/pace"
)

// RootStateFolder outlasts a reboot, which is when an adapter most often goes missing.
const RootStateFolder = "/var/lib/pmdaib"

const lockRetry = 5 * time.Millisecond

var errBusy = errors.New("another check is running")

// stateFile is the place of a state, locked so that checks take turns.
type stateFile struct {
	path string
	lock *os.File
	// err is why nothing can be saved, or nil.
	err error
}

// openState loads the state. Whatever goes wrong, there is one afterwards.
func (c *checker) openState(ctx context.Context) *stateFile {
	c.state = &state{Version: stateVersion}
	file := &stateFile{}
	file.path, file.err = c.statePath()
	if file.err != nil {
		return file
	}
	ctx, cancel := context.WithTimeout(ctx, c.deadline/4)
	defer cancel()
	file.err = file.takeLock(ctx)

	// The file is only ever replaced whole, so it can be read even without the lock.
	saved, err := file.load()
	if err == nil {
		c.state = saved
	} else if !errors.Is(err, fs.ErrNotExist) {
		c.note("Earlier checks are forgotten, since %s is of no use: %v.", file.path, err)
	}
	return file
}

// statePath makes the folder. Whoever else could write there could have the node drained.
func (c *checker) statePath() (string, error) {
	folder, err := c.stateFolder()
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", err
	}
	var stat unix.Stat_t
	if err := unix.Stat(folder, &stat); err != nil {
		return "", fmt.Errorf("%s: %w", folder, err)
	}
	if int(stat.Uid) != os.Geteuid() || stat.Mode&0o022 != 0 {
		return "", fmt.Errorf("another user can write to %s", folder)
	}
	name, err := c.stateName()
	return filepath.Join(folder, "health."+url.PathEscape(name)+".json"), err
}

func (c *checker) stateFolder() (string, error) {
	if c.StateFolder != "" {
		return c.StateFolder, nil
	}
	if os.Geteuid() == 0 {
		return RootStateFolder, nil
	}
	if base := os.Getenv("XDG_STATE_HOME"); base != "" {
		return filepath.Join(base, "pmdaib"), nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state", "pmdaib"), err
}

// stateName keeps hosts apart that share a home folder, an image or a simulator.
func (c *checker) stateName() (string, error) {
	if c.Ibsim != "" {
		return "ibsim." + c.Ibsim + "." + os.Getenv("SIM_HOST"), nil
	}
	if root := os.Getenv(host.RootVariable); root != "" {
		return fmt.Sprintf("captured.%08x", crc32.ChecksumIEEE([]byte(root))), nil
	}
	return os.Hostname()
}

func (f *stateFile) takeLock(ctx context.Context) (err error) {
	f.lock, err = os.OpenFile(f.path+".lock", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		if err := unix.Flock(int(f.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			return err
		}
		pace.Sleep(ctx, lockRetry)
	}
	return errBusy
}

func (f *stateFile) load() (*state, error) {
	text, err := os.ReadFile(f.path)
	if err != nil {
		return nil, err
	}
	saved := &state{}
	if err := json.Unmarshal(text, saved); err != nil {
		return nil, err
	}
	if saved.Version < 1 || saved.Version > stateVersion {
		return nil, fmt.Errorf("it has version %d, not 1 to %d", saved.Version, stateVersion)
	}
	saved.Version = stateVersion
	for _, m := range saved.Ports {
		if m == nil {
			return nil, errors.New("it lists an empty port")
		}
	}
	return saved, nil
}

// save does not wait for the disk, since a job may be waiting for the check and
// may have filled the disk's queue. A crash can cost the file, but no more.
func (f *stateFile) save(s *state) error {
	if f.err != nil {
		return f.err
	}
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	if err := os.WriteFile(f.path+".new", text, 0o600); err != nil {
		return err
	}
	return os.Rename(f.path+".new", f.path)
}

func (f *stateFile) close() {
	if f.lock != nil {
		_ = f.lock.Close() // Nothing was written to it.
	}
}
