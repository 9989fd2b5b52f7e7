// Package adoption follows the README from a module outside the checkout, as a new user does.
package adoption

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/mod/modfile"
)

// needed is all that a user's go.mod may gain. Their go.sum also gets what idem's own tests import.
var (
	needed     = []string{release.Path, "github.com/google/uuid", "github.com/shopspring/decimal"}
	testedWith = []string{"github.com/stretchr/testify", "go.yaml.in/yaml/v3"}
)

func TestTheREADMEWorksOutsideTheCheckout(t *testing.T) {
	readme := readFile(t, checkout, "README.md")
	get := find(t, readme, `go get (\S+)`)
	install := find(t, readme, "go install ([^\\s`]+)")
	program := find(t, readme, "(?s)```go\n(.*?)```")
	output := find(t, readme, "(?s)```go\n.*?```text\n(.*?)```")
	archive, dependencies := buildZip(t), cachedDependencies(t)

	for name, publish := range map[string]func(t *testing.T, archive, dependencies string) []string{
		"from a git repository": publishInGit,
		"from a module zip":     publishOnProxy,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, gopath := t.TempDir(), t.TempDir()
			env := append(isolated(t, gopath), publish(t, archive, dependencies)...)

			run(t, dir, env, "go", "mod", "init", "shop")
			run(t, dir, env, "go", "get", get)
			writeFile(t, dir, "main.go", program)
			assert.Equal(t, output, run(t, dir, env, "go", "run", "."))

			run(t, dir, env, "go", "mod", "tidy")
			assert.ElementsMatch(t, needed, required(t, dir))
			assert.Subset(t, slices.Concat(needed, testedWith), summed(t, dir))

			run(t, gopath, env, "go", "install", install)
			command := filepath.Join(gopath, "bin", "idem")
			assert.Contains(t, run(t, gopath, env, command, "-h"), "resolve")
			assert.Contains(t, run(t, gopath, env, "go", "version", "-m", command), release.Path+"\t"+release.Version)
		})
	}
}

// find returns the first group of pattern's first match.
func find(t *testing.T, readme, pattern string) string {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(readme)
	require.NotNil(t, match, "the README has nothing like %q", pattern)
	return match[1]
}

func required(t *testing.T, dir string) (modules []string) {
	t.Helper()
	file, err := modfile.Parse("go.mod", []byte(readFile(t, dir, "go.mod")), nil)
	require.NoError(t, err)
	for _, r := range file.Require {
		modules = append(modules, r.Mod.Path)
	}
	return modules
}

func summed(t *testing.T, dir string) (modules []string) {
	t.Helper()
	for line := range strings.Lines(readFile(t, dir, "go.sum")) {
		modules = append(modules, strings.Fields(line)[0])
	}
	return modules
}

func readFile(t *testing.T, dir, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(t, err)
	return string(data)
}

func writeFile(t *testing.T, dir, name, text string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(dir, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
}
