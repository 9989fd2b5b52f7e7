package idemtest_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/idem/idem"
	"github.com/idem/idem/idemtest"
	"github.com/idem/idem/memstore"
)

// brokenStore is a sound store with one flaw.
type brokenStore struct {
	idem.Store
	flaw string
	kept sync.Map
}

// storeFlaws names the claim that must catch each flaw.
var storeFlaws = map[string]string{
	"drops a field":           "EveryFieldRoundTrips",
	"hides a missing record":  "MissingIsNotFound",
	"overwrites":              "CreateNeverOverwrites",
	"hides a taken key":       "KeysAreUnique",
	"never holds a subject":   "SubjectHasOneHolder",
	"inserts on update":       "UpdateNeverInserts",
	"ignores the revision":    "UpdateNeedsThePreviousRevision",
	"checks, and then writes": "RacesHaveOneWinner",
	"shares its records":      "OperationsAreCopied",
	"trims a search":          "TextStaysText",
	"sorts like a dictionary": "IDsAreInByteOrder",
	"includes Before":         "ListAgreesWithMatch",
	"ignores HasBodies":       "ListAgreesWithMatch",
}

func (s *brokenStore) Create(ctx context.Context, op *idem.Operation) error {
	s.kept.Store(op.ID, op)
	op = op.Clone()
	op.LookFirst = op.LookFirst && s.flaw != "drops a field"
	op.HoldsSubject = op.HoldsSubject && s.flaw != "never holds a subject"
	err := s.Store.Create(ctx, op)
	switch {
	case err != nil && s.flaw == "overwrites":
		_ = s.overwrite(ctx, op)
	case s.flaw == "hides a taken key":
		return nil
	}
	return err
}

func (s *brokenStore) overwrite(ctx context.Context, op *idem.Operation) error {
	old, err := s.Store.Get(ctx, op.ID)
	if err != nil {
		return idem.ErrConflict
	}
	op = op.Clone()
	op.Revision = old.Revision + 1
	return s.Store.Update(ctx, op)
}

func (s *brokenStore) Update(ctx context.Context, op *idem.Operation) error {
	old, err := s.Store.Get(ctx, op.ID)
	switch {
	case err != nil && s.flaw == "inserts on update":
		return s.Store.Create(ctx, op)
	case s.flaw == "ignores the revision":
		return s.overwrite(ctx, op)
	case err == nil && s.flaw == "checks, and then writes" && old.Revision == op.Revision-1:
		time.Sleep(20 * time.Millisecond)
		return s.overwrite(ctx, op)
	}
	return s.Store.Update(ctx, op)
}

func (s *brokenStore) Get(ctx context.Context, id string) (*idem.Operation, error) {
	if op, ok := s.kept.Load(id); ok && s.flaw == "shares its records" {
		return op.(*idem.Operation), nil
	}
	op, err := s.Store.Get(ctx, id)
	if err != nil && s.flaw == "hides a missing record" {
		err = errors.New("no rows")
	}
	return op, err
}

func (s *brokenStore) List(ctx context.Context, q idem.Query) ([]*idem.Operation, error) {
	switch {
	case s.flaw == "trims a search":
		q.Search = strings.TrimSpace(q.Search)
	case s.flaw == "includes Before" && !q.Before.IsZero():
		q.Before = q.Before.Add(1)
	case s.flaw == "ignores HasBodies":
		q.HasBodies = false
	}
	ops, err := s.Store.List(ctx, q)
	if s.flaw == "sorts like a dictionary" {
		slices.SortStableFunc(ops, func(a, b *idem.Operation) int { return strings.Compare(strings.ToLower(a.ID), strings.ToLower(b.ID)) })
	}
	return ops, err
}

// A failing suite would fail this test, so each runs in a process of its own.
func TestStoreSuiteCatchesBrokenStores(t *testing.T) {
	const variable = "IDEM_TEST_STORE_FLAW"
	if flaw, inChild := os.LookupEnv(variable); inChild {
		idemtest.TestStore(t, func(*testing.T) idem.Store { return &brokenStore{Store: memstore.New(), flaw: flaw} })
		return
	}
	for flaw, claim := range storeFlaws {
		run := func(flaw string) (string, error) {
			child := exec.Command(os.Args[0], "-test.run", "^"+t.Name()+"$/"+claim)
			child.Env = append(os.Environ(), variable+"="+flaw, "GORACE=atexit_sleep_ms=0")
			out, err := child.CombinedOutput()
			return string(out), err
		}
		out, err := run("none")
		assert.NoError(t, err, out)
		out, _ = run(flaw)
		assert.Contains(t, out, "--- FAIL: "+t.Name()+"/"+claim, flaw)
	}
}
