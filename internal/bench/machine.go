package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"time"
)

var peers = map[string]string{
	"github.com/dbos-inc/dbos-transact-golang": "DBOS",
	"github.com/jackc/pgx/v5":                  "pgx",
	"github.com/riverqueue/river":              "River",
	"github.com/stripe/stripe-go/v85":          "stripe-go",
	"modernc.org/sqlite":                       "modernc SQLite",
}

func describeMachine(postgresVersion string) string {
	parts := []string{fmt.Sprintf("%d cores", runtime.GOMAXPROCS(0))}
	if model := procField("cpuinfo", "model name"); model != "" {
		parts[0] += " of " + model
	}
	if kB, err := strconv.Atoi(strings.TrimSuffix(procField("meminfo", "MemTotal"), " kB")); err == nil {
		parts = append(parts, fmt.Sprintf("%.0f GiB", float64(kB)/(1<<20)))
	}
	parts = append(parts, runtime.GOOS+"/"+runtime.GOARCH, runtime.Version(), "PostgreSQL "+postgresVersion+" on the same cores, with default durability")
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if name := peers[module.Path]; name != "" {
				parts = append(parts, name+" "+module.Version)
			}
		}
	}
	return strings.Join(parts, "; ") + "."
}

func procField(file, name string) string {
	text, _ := os.ReadFile("/proc/" + file) // Only Linux has it.
	if match := regexp.MustCompile(name + `\s*:\s*(.*)`).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return ""
}

type process struct {
	parent int
	// own is its user and system time, and reaped that of its children that have ended.
	own, reaped time.Duration
}

// readProcess gives zeros for a process that has gone, and where there is no /proc.
func readProcess(dir string) process {
	stat, _ := os.ReadFile(dir + "/stat")
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) < 15 {
		return process{}
	}
	// Fields are numbered as in proc(5).
	field := func(number int) int {
		n, _ := strconv.Atoi(fields[number-3])
		return n
	}
	const tick = 10 * time.Millisecond
	return process{field(4), time.Duration(field(14)+field(15)) * tick, time.Duration(field(16)+field(17)) * tick}
}

// postgresCPU is the time that all of the server's processes have used.
func (l *lab) postgresCPU() time.Duration {
	if l.postmaster == 0 {
		return 0
	}
	postmaster := readProcess(fmt.Sprint("/proc/", l.postmaster))
	total := postmaster.own + postmaster.reaped
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		if p := readProcess(dir); p.parent == l.postmaster {
			total += p.own
		}
	}
	return total
}
