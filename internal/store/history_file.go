package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"

	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

const (
	// historyPage holds several findings, so that little of each page is left over.
	historyPage = 8 << 10
	// historyGrowth replaces bbolt's step of 16 MiB, which most histories would never fill.
	historyGrowth = 64 << 10
)

// historyFile is a bbolt database, guarded against the ways in which a bad file would end the process.
type historyFile struct {
	file *os.File
	db   *bbolt.DB
	// left is the file as our last use left it.
	left fs.FileInfo
	// panicked means that bbolt may still hold its own locks.
	panicked bool
}

func openHistoryFile(path string) (*historyFile, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o775); err != nil {
		return nil, err
	}
	// PCP's user can write in the folder, and must not be able to aim root's writes
	// elsewhere. Others may not read the file, since any reader could take its lock.
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, err
	}
	f := &historyFile{file: file}
	if err := f.attach(); err != nil {
		_ = file.Close() // bbolt may have closed it already.
		return nil, err
	}
	return f, nil
}

// attach locks and checks the file, and only then lets bbolt see it.
func (f *historyFile) attach() error {
	err := unix.Flock(int(f.file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return ErrHistoryLocked
	}
	if err != nil {
		return err
	}
	info, err := f.file.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	if info.Size() == 0 {
		return f.create()
	}
	if err := checkPages(f.file, info.Size()); err != nil {
		return err
	}
	return f.guard(f.openDatabase)
}

func (f *historyFile) create() error {
	err := f.guard(f.openDatabase)
	if err != nil {
		// What a full disk let through would be taken for damage at the next try.
		return errors.Join(err, os.Remove(f.file.Name()))
	}
	return nil
}

func (f *historyFile) openDatabase() (err error) {
	f.db, err = bbolt.Open(f.file.Name(), 0, &bbolt.Options{
		OpenFile: func(string, int, fs.FileMode) (*os.File, error) { return f.file, nil },
		PageSize: historyPage,
		// A mapping that must grow makes bbolt copy all that a transaction has touched.
		InitialMmapSize: 2 * maxHistoryBytes,
		NoStatistics:    true,
	})
	if err == nil {
		f.db.AllocSize = historyGrowth
	}
	return err
}

// run is the only way to the database.
func (f *historyFile) run(work func(*bbolt.DB) error) error {
	err := f.guard(func() error { return work(f.db) })
	f.left, _ = f.file.Stat() // Without it, the file counts as disturbed.
	return err
}

// callersPanic carries a panic that says nothing about the file through guard.
type callersPanic struct{ error }

// guard turns bbolt's panics, and faults on its mapping, into errors.
func (f *historyFile) guard(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case callersPanic:
			err = cause
		default:
			f.panicked, err = true, fmt.Errorf("%w: %v", errDamaged, cause)
		}
	}()
	return work()
}

// disturbed reports whether the file has been removed, replaced or written to
// since our last use, so that the check of its pages no longer holds.
func (f *historyFile) disturbed() bool {
	now, err := os.Lstat(f.file.Name())
	return err != nil || !os.SameFile(now, f.left) || now.Size() != f.left.Size() || !now.ModTime().Equal(f.left.ModTime())
}

func (f *historyFile) close() error {
	if f.panicked {
		// bbolt's Close could wait for ever, so its mapping is abandoned. That would keep the lock.
		return errors.Join(unix.Flock(int(f.file.Fd()), unix.LOCK_UN), f.file.Close())
	}
	return f.db.Close()
}
