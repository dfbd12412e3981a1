package daemon

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"golang.org/x/sys/unix"
)

// saveMemory suits the process to a compute node, where it runs beside real work.
func saveMemory() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(15) // the heap is mostly long-lived
	}
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), 2)) // each costs caches, threads and wake-ups
	}
	unmapUnusedCode()
}

// shedStartUp lets go of the code and the garbage of starting.
func shedStartUp() {
	debug.FreeOSMemory()
	unmapUnusedCode()
}

// unmapUnusedCode lets go of the pages of the program file. Start-up maps nearly
// all of it, in large pieces, yet most is subcommands and TLS, which the agent
// never runs. What it does run comes back on demand.
func unmapUnusedCode() {
	program, _ := os.Executable()
	maps, _ := os.ReadFile("/proc/self/smaps") // without it, nothing is saved
	var start, end uintptr
	ours := false
	for line := range strings.Lines(string(maps)) {
		switch fields := strings.Fields(line); {
		case len(fields) > 1 && !strings.HasSuffix(fields[0], ":"):
			_, err := fmt.Sscanf(fields[0], "%x-%x", &start, &end)
			ours = err == nil && !strings.Contains(fields[1], "w") && strings.HasSuffix(line, " "+program+"\n")
		case ours && len(fields) > 1 && fields[0] == "Anonymous:" && fields[1] == "0": // else the loader has changed some page
			for _, advice := range []uintptr{unix.MADV_NOHUGEPAGE, unix.MADV_DONTNEED} {
				_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, advice)
			}
		}
	}
}
