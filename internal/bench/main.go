// Command bench measures idem beside the alternatives, and prints Markdown. It
// starts a PostgreSQL of its own, and talks to nothing else.
//
// From the root of the repository:
//
//	go -C internal/bench run . table
//	go -C internal/bench run . scenarios -stored 1000000 -soak 10m
//	go -C internal/bench run . faults
//
// Each command lists its flags with -h.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
)

// A command declares its flags, and returns what to do once they are parsed.
type command func(flags *flag.FlagSet, l *lab) func(context.Context) error

var commands = map[string]command{"table": tableCommand, "scenarios": scenariosCommand, "faults": faultsCommand}

func main() {
	if err := run(context.Background(), os.Args[1:], os.Stdout, os.Stderr); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out, progress io.Writer) (err error) {
	if len(args) == 0 || commands[args[0]] == nil {
		return errors.New("name a command: table, scenarios or faults")
	}
	l := &lab{out: out, progress: progress}
	flags := flag.NewFlagSet(args[0], flag.ContinueOnError)
	flags.SetOutput(progress)
	cpuProfile := flags.String("cpuprofile", "", "write a CPU profile of the run to this `file`")
	memProfile := flags.String("memprofile", "", "write a profile of the run's allocations to this `file`")
	heap := flags.Uint("heap", 0, "hold this many `MiB` of heap without pointers, which makes garbage collection nearly free; with none, the collector runs after every 2 MB or so")
	action := commands[args[0]](flags, l)
	if err := flags.Parse(args[1:]); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("%q is not a flag; choose what to run with -only", flags.Arg(0))
	}
	defer runtime.KeepAlive(make([]byte, *heap<<20))
	defer func() { err = errors.Join(err, l.close()) }()
	if err := l.start(ctx); err != nil {
		return err
	}
	if *cpuProfile != "" {
		file, err := os.Create(*cpuProfile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	l.printf("`go -C internal/bench run . %s`\n\n%s\n", strings.Join(args, " "), l.machine)
	if err := action(ctx); err != nil || *memProfile == "" {
		return err
	}
	file, err := os.Create(*memProfile)
	if err != nil {
		return err
	}
	return errors.Join(pprof.Lookup("allocs").WriteTo(file, 0), file.Close())
}

// onlyFlag declares -only, which narrows a list to the elements that it names.
func onlyFlag[T any](flags *flag.FlagSet, all []T, name func(T) string) *[]T {
	var names []string
	for _, element := range all {
		names = append(names, name(element))
	}
	chosen := all
	flags.Func("only", "run only these `names`, with commas between: "+strings.Join(names, ","), func(list string) error {
		chosen = nil
		for wanted := range strings.SplitSeq(list, ",") {
			i := slices.Index(names, wanted)
			if i < 0 {
				return fmt.Errorf("nothing is called %q", wanted)
			}
			chosen = append(chosen, all[i])
		}
		return nil
	})
	return &chosen
}

// countFlag declares a flag for a whole number that has a floor.
func countFlag(flags *flag.FlagSet, target *int, name string, value, least int, usage string) {
	*target = value
	flags.Func(name, fmt.Sprintf("%s (default %d)", usage, value), func(text string) (err error) {
		*target, err = parseCount(text, least)
		return err
	})
}

func parseCount(text string, least int) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < least {
		return 0, fmt.Errorf("want a whole number from %d up", least)
	}
	return n, nil
}
