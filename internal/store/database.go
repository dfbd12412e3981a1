package store

import (
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"go.etcd.io/bbolt"
	"go.uber.org/zap"
)

// database is the file of a history, which is opened when it is needed and begun again if it is damaged.
type database struct {
	// subject is what it is a history of.
	subject  string
	schema   schema
	path     string
	log      *zap.Logger
	maxBytes uint64

	mu     sync.Mutex
	closed bool
	// file is nil after damage, for as long as no new one can be made.
	file *historyFile
	// hadFile says that a blank file takes the place of one that was damaged or removed.
	hadFile bool
}

// schema is what differs from one history to another.
type schema interface {
	// begin fills a blank file, and load checks any other.
	begin(*bbolt.Tx) error
	load(*bbolt.Tx) error
	// lost says what beginning again would cost.
	lost() string
}

// Close releases the file. All that was recorded is on the disk already.
func (d *database) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	return d.release()
}

// use runs work under the lock. If the file proves damaged, work runs again on a new one.
func (d *database) use(work func(*bbolt.DB) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return fs.ErrClosed
	}
	err := d.try(work)
	if errors.Is(err, errDamaged) {
		err = d.setAside(err)
		if err == nil {
			err = d.try(work)
		}
	}
	if err != nil {
		return fmt.Errorf("the history of %s in %s: %w", d.subject, d.path, err)
	}
	return nil
}

// view runs work in a transaction that only reads.
func (d *database) view(work func(*tables)) error {
	return d.use(func(db *bbolt.DB) error {
		return db.View(func(tx *bbolt.Tx) error { return withTables(tx, work) })
	})
}

// update runs work in one transaction. Once that is on the disk, it calls committed under the same lock.
func (d *database) update(work func(*tables), committed func()) error {
	return d.use(func(db *bbolt.DB) error {
		err := db.Update(func(tx *bbolt.Tx) error { return withTables(tx, work) })
		if err == nil {
			committed()
		}
		return err
	})
}

func (d *database) try(work func(*bbolt.DB) error) error {
	if d.file != nil && d.file.disturbed() {
		d.log.Warn("something else has changed or removed the history of " + d.subject + ", so it is opened afresh")
		_ = d.release() // Nothing is waiting to be written.
	}
	if d.file == nil {
		if err := d.open(); err != nil {
			return err
		}
	}
	return d.file.run(work)
}

func (d *database) open() (err error) {
	d.file, err = openHistoryFile(d.path)
	if err != nil {
		return err
	}
	err = d.file.run(func(db *bbolt.DB) error {
		if isBlank(db) {
			return db.Update(d.begin)
		}
		return db.View(d.schema.load)
	})
	if err != nil {
		return errors.Join(err, d.release())
	}
	d.hadFile = true
	return nil
}

func (d *database) begin(tx *bbolt.Tx) error {
	if err := d.schema.begin(tx); err != nil || !d.hadFile {
		return err
	}
	return withTables(tx, (*tables).noteLoss)
}

func (d *database) release() error {
	file := d.file
	d.file = nil
	if file == nil {
		return nil
	}
	return file.close()
}

func (d *database) setAside(damage error) error {
	_ = d.release() // Nothing more is wanted of this file.
	kept, err := keepDamaged(d.path)
	if err != nil {
		return errors.Join(damage, err)
	}
	d.hadFile = true
	d.log.Error("the history of "+d.subject+" starts again: "+d.schema.lost(), zap.String("kept_as", kept), zap.Error(damage))
	return nil
}
