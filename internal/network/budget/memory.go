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

// assumedMemory stands in where the system does not tell how much there is.
const assumedMemory = 2 << 30

// ProcessBytes returns the size for this process's budget: half of the memory that
// Go's soft limit, its control group and the machine allow it.
func ProcessBytes() int64 {
	return halfOfMemory(os.DirFS("/"), debug.SetMemoryLimit(-1))
}

// LimitGarbage keeps Go's collector within the memory that the process is allowed,
// unless GOMEMLIMIT has a say. A spent budget's garbage would take the other half.
func LimitGarbage() {
	memory := systemMemory(os.DirFS("/"))
	if os.Getenv("GOMEMLIMIT") == "" && memory != math.MaxInt64 {
		debug.SetMemoryLimit(memory / 8 * 7)
	}
}

func halfOfMemory(root fs.FS, goLimit int64) int64 {
	memory := min(goLimit, systemMemory(root))
	if memory == math.MaxInt64 {
		memory = assumedMemory
	}
	return max(memory/2, DefaultBytes)
}

func systemMemory(root fs.FS) int64 { return min(machineMemory(root), controlGroupMemory(root)) }

func machineMemory(root fs.FS) int64 {
	_, rest, _ := strings.Cut(readText(root, "proc/meminfo"), "MemTotal:")
	kibibytes, _, _ := strings.Cut(rest, "kB")
	return parseLimit(kibibytes, 1024)
}

// controlGroupMemory returns the lowest limit of the process's group and its parents.
func controlGroupMemory(root fs.FS) int64 {
	limit := int64(math.MaxInt64)
	for line := range strings.Lines(readText(root, "proc/self/cgroup")) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controller, group, _ := strings.Cut(rest, ":")
		file := "memory.max"
		if controller == "memory" { // version 1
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

// readText returns nothing for a file that is missing, as all are outside Linux.
func readText(root fs.FS, name string) string {
	text, _ := fs.ReadFile(root, name)
	return string(text)
}

// parseLimit takes anything but a number, such as "max", for no limit.
func parseLimit(text string, unit int64) int64 {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return math.MaxInt64
	}
	return n * unit
}
