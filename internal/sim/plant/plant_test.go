package main

import (
	"go/format"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryBugStillFitsTheSource(t *testing.T) {
	root, err := moduleRoot()
	require.NoError(t, err)
	for _, b := range bugs {
		t.Run(b.name, func(t *testing.T) {
			source, err := b.plant(root)
			require.NoError(t, err)
			_, err = format.Source(source)
			require.NoError(t, err)
		})
	}
}

func TestABugThatNoLongerFitsIsRefused(t *testing.T) {
	for _, text := range []string{"not in that file", "func "} {
		_, err := bug{file: "main.go", right: text}.plant(".")
		require.ErrorContains(t, err, "not once")
	}
}
