package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"

	"pmdaib/internal/fabric"
)

// The journal has the records of the ports that a collector has cleared since its last save. A save waits for the
// disk, and so must rest. The journal waits only for the kernel, which is enough to outlast a kill, and is
// gone again before most of it is due on the disk. It is a series of batches, each after its length.

// maxJournal bounds the file while saves fail or rest for long.
const maxJournal = 64 << 20

var journalBatch = list[Link]{header: "pmdaib journal 1\n", most: fabric.MaxPorts, mostBytes: maxJournal}

// AppendToJournal adds records as those of [FabricFiles.SaveRecent] are. One goroutine at a time may call it.
func (f FabricFiles) AppendToJournal(links iter.Seq[*Link]) error {
	if f.Journal == "" {
		return nil
	}
	// The records are taken before the file is opened. So a save that has set this file aside finds all that they hold.
	var batch bytes.Buffer
	if err := journalBatch.write(&batch, links); err != nil {
		return err
	}
	return appendBatches(f.Journal, append(binary.BigEndian.AppendUint32(nil, uint32(batch.Len())), batch.Bytes()...))
}

// appendBatches drops them if the file has no room left.
func appendBatches(path string, batches []byte) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil && info.Size()+int64(len(batches)) < maxJournal {
		_, err = file.Write(batches)
	}
	return errors.Join(err, file.Close())
}

// SetJournalAside comes before a save takes its records. That save then removes what was set aside, and no later batch.
func (f FabricFiles) SetJournalAside() error {
	if _, err := os.Stat(f.Journal); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if _, err := os.Stat(f.OldJournal); err != nil {
		return os.Rename(f.Journal, f.OldJournal)
	}
	// The last save did not finish, so what it set aside must stay too.
	batches, err := os.ReadFile(f.Journal)
	if err == nil {
		err = appendBatches(f.OldJournal, batches)
	}
	return errors.Join(err, os.Remove(f.Journal))
}

// journalAt yields the batches up to the first that is not whole, as a kill or a power cut may leave it.
func journalAt(path string) iter.Seq[[]Link] {
	return func(yield func([]Link) bool) {
		file, err := os.Open(path)
		if err != nil {
			return
		}
		defer file.Close()
		in := io.LimitReader(file, maxJournal)
		for length := uint32(0); binary.Read(in, binary.BigEndian, &length) == nil; {
			links, err := journalBatch.read(io.LimitReader(in, int64(length)))
			if err != nil || !yield(links) {
				return
			}
		}
	}
}
