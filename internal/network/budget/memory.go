package budget

import (
	"io/fs"
	"math"
	"os"
	"path"
	"runtime/debug"
	"strconv"
	"strings"
)

const (
	// unlimited is the memory limit where none is set, or none can be found.
	unlimited int64 = math.MaxInt64

	// assumedMemory is used where the system does not say how much memory there is.
	assumedMemory = 2 << 30
)

// ProcessBytes returns the size for this process's budget: half of the memory that
// Go's soft limit, its control group and the machine allow it.
func ProcessBytes() int64 {
	goLimit := debug.SetMemoryLimit(-1) // a negative argument only reads the limit
	return halfOfMemory(os.DirFS("/"), goLimit)
}

// SetGoMemoryLimit sets Go's soft memory limit just below what the process is allowed,
// unless GOMEMLIMIT is set. A full budget takes half of the memory, and without a limit
// its garbage could take the other half.
func SetGoMemoryLimit() {
	memory := systemMemory(os.DirFS("/"))
	if os.Getenv("GOMEMLIMIT") == "" && memory != unlimited {
		debug.SetMemoryLimit(memory / 8 * 7)
	}
}

func halfOfMemory(root fs.FS, goLimit int64) int64 {
	memory := min(goLimit, systemMemory(root))
	if memory == unlimited {
		memory = assumedMemory
	}
	return max(memory/2, DefaultBytes)
}

func systemMemory(root fs.FS) int64 {
	return min(machineMemory(root), controlGroupMemory(root))
}

func machineMemory(root fs.FS) int64 {
	_, rest, _ := strings.Cut(readText(root, "proc/meminfo"), "MemTotal:")
	kibibytes, _, _ := strings.Cut(rest, "kB")
	return parseLimit(kibibytes, 1024)
}

// controlGroupMemory returns the lowest limit of the process's group and its parents.
func controlGroupMemory(root fs.FS) int64 {
	limit := unlimited
	for line := range strings.Lines(readText(root, "proc/self/cgroup")) {
		// Each line is "ID:CONTROLLER:GROUP". In cgroup v2 the controller is empty.
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controller, group, _ := strings.Cut(rest, ":")
		file := "memory.max"
		if controller == "memory" { // cgroup v1
			file = "memory.limit_in_bytes"
		}
		for group = path.Join("/", group); ; group = path.Dir(group) {
			text := readText(root, path.Join("sys/fs/cgroup", controller, group, file))
			limit = min(limit, parseLimit(text, 1))
			if group == "/" {
				break
			}
		}
	}
	return limit
}

// readText returns "" for a missing file. Outside Linux, all of these files are missing.
func readText(root fs.FS, name string) string {
	text, _ := fs.ReadFile(root, name)
	return string(text)
}

// parseLimit returns a limit in bytes. Anything but a number, such as "max", means no limit.
func parseLimit(text string, unit int64) int64 {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return unlimited
	}
	return n * unit
}
