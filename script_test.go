package idem_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/idem/idem"
	"github.com/idem/idem/idemtest"
)

var rewrite = flag.Bool("rewrite", false, "write what each script prints back into it")

// TestScripts plays the stories in testdata/scripts. A line that starts with ">"
// is a command, and the indented lines under it are what must come of it.
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/scripts/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			script, err := os.ReadFile(path)
			require.NoError(t, err)
			p := &player{world: newWorld(t)}
			var played strings.Builder
			for line := range strings.Lines(string(script)) {
				if !strings.HasPrefix(line, "  ") {
					played.WriteString(line)
				}
				if command, ok := strings.CutPrefix(line, "> "); ok {
					for _, output := range p.play(strings.TrimSpace(command)) {
						played.WriteString("  " + output + "\n")
					}
				}
			}
			if *rewrite {
				require.NoError(t, os.WriteFile(path, []byte(played.String()), 0o644))
				return
			}
			require.Equal(t, string(script), played.String())
		})
	}
}

type player struct {
	*world
	provider *idemtest.Simulator
	pay      func(id string, amount int64) action
}

func (p *player) play(command string) []string {
	// A process that dies writes nothing more, just like one whose store is gone.
	faults := map[string]idemtest.Fault{
		"lose the next answer":                idemtest.LoseAnswer(),
		"turn the next request away with 401": idemtest.Unauthorized(),
		"crash before the provider accepts":   idemtest.BeforeAccepting(p.store.goDown).With(idemtest.LoseRequest()),
		"crash before the answer arrives":     idemtest.BeforeAnswering(p.store.goDown).With(idemtest.LoseAnswer()),
		"crash before the answer is saved":    idemtest.BeforeAnswering(p.store.goDown),
	}
	if fault, ok := faults[command]; ok {
		p.provider.Inject(fault)
		return nil
	}
	switch words := strings.Fields(command); words[0] {
	case "stripe":
		p.provider, p.pay = p.stripe.Simulator, p.transfer
	case "adyen":
		p.provider, p.pay = p.adyen.Simulator, func(id string, amount int64) action { return p.adyenPayment(id, amount, id, "") }
	case "pay": // pay ID AMOUNT [key KEY]
		amount, err := strconv.ParseInt(words[2], 10, 64)
		require.NoError(p.t, err)
		_, err = p.do(p.pay(words[1], amount).with(func(a *action) { a.Key = strings.Join(words[min(4, len(words)):], "") }))
		switch {
		case p.store.down.Load():
			return []string{"the process is gone"}
		case err != nil:
			return []string{strings.SplitN(err.Error(), ": ", 3)[1]}
		}
		return []string{"done"}
	case "restart":
		p.store.down.Store(false)
		p.restart()
	case "wait":
		d, err := time.ParseDuration(words[1])
		require.NoError(p.t, err)
		p.clock.Advance(d)
	case "recover":
		heard := p.after(0)
		if heard == nil {
			return []string{"the handler hears nothing"}
		}
		return []string{"the handler hears: " + strings.Join(heard, "; ")}
	case "webhooks":
		p.deliver()
	case "history":
		return describe(p.get(words[1]))
	case "ledger":
		var amounts []string
		for _, effect := range p.provider.Effects() {
			amounts = append(amounts, effect.Amount.String()+" "+effect.Currency)
		}
		return []string{fmt.Sprintf("sends: %d, executed: %v", p.sends(), amounts)}
	default:
		p.t.Fatalf("no such command: %s", command)
	}
	return nil
}

func describe(op *idem.Operation) (lines []string) {
	for _, e := range op.History {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%-9s %-7s %-9s -> %s %s", e.At.Sub(epoch), e.Source, e.Outcome, e.State, e.Review)))
	}
	return lines
}
