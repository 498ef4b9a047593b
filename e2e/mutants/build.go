// Package mutants builds koloni with one protection taken out, to show that the test of that protection can fail.
//
// The product has no switch for this. All mutants are compiled into one binary through go build -overlay,
// each behind a condition that package chosen decides.
package mutants

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/koloni-dev/koloni/e2e/mutants/chosen"
)

// A Mutant is koloni less one protection. It may expose only what its test has made.
type Mutant struct {
	Name string
	// Engine is a value of KOLONI_TEST_ENGINE, or "" for the native one.
	Engine string
	// Test must fail, and print Failure. A failure for another reason does not count.
	Test, Failure string
	// Edits has one for each layer of the protection.
	Edits []Edit
}

// An Edit replaces text that File has exactly once. In New, the word MUTATED is true in this mutant alone.
type Edit struct{ File, Old, New string }

// Apply returns the mutated text of each file that a mutant edits, by its path below root.
func Apply(root string) (map[string]string, error) {
	texts := map[string]string{}
	for _, m := range All() {
		for _, e := range m.Edits {
			file := filepath.Join(root, e.File)
			if _, read := texts[file]; !read {
				original, err := os.ReadFile(file)
				if err != nil {
					return nil, fmt.Errorf("the mutant %q: %w", m.Name, err)
				}
				texts[file] = string(original)
			}
			if n := strings.Count(texts[file], e.Old); n != 1 {
				return nil, fmt.Errorf("the mutant %q needs %q once in %s, which has it %d times; fit e2e/mutants/table.go to the code", m.Name, e.Old, e.File, n)
			}
			texts[file] = strings.Replace(texts[file], e.Old, strings.ReplaceAll(e.New, "MUTATED", "chosen.Is("+strconv.Quote(m.Name)+")"), 1)
		}
	}
	clause := regexp.MustCompile(`(?m)^package \w+$`)
	for file, text := range texts {
		texts[file] = clause.ReplaceAllString(text, `$0; import "github.com/koloni-dev/koloni/e2e/mutants/chosen"`)
	}
	return texts, nil
}

// A Binary holds all mutants, and is none of them.
type Binary []byte

// Build compiles the module at root, an absolute path. It leaves its files in dir.
func Build(root, dir string) (Binary, error) {
	texts, err := Apply(root)
	if err != nil {
		return nil, err
	}
	replace := map[string]string{}
	for file, text := range texts {
		replace[file] = filepath.Join(dir, fmt.Sprint(len(replace), "-", filepath.Base(file)))
		if err := os.WriteFile(replace[file], []byte(text), 0o600); err != nil {
			return nil, err
		}
	}
	overlay, _ := json.Marshal(map[string]any{"Replace": replace}) // strings always fit
	if err := os.WriteFile(dir+"/overlay.json", overlay, 0o600); err != nil {
		return nil, err
	}
	build := exec.Command("go", "build", "-overlay", dir+"/overlay.json", "-buildvcs=false", "-tags", "grpcnotrace", "-ldflags=-s", "-o", dir+"/koloni", "./cmd/koloni")
	build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if printed, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("build the mutants: %w\n%s", err, printed)
	}
	return os.ReadFile(dir + "/koloni")
}

// As returns a copy that is the mutant with this name.
func (b Binary) As(name string) ([]byte, error) {
	padded := fmt.Sprintf("%-*s", len(chosen.Blank), name+"  ")
	if n := bytes.Count(b, []byte(chosen.Blank)); n != 1 || len(padded) != len(chosen.Blank) {
		return nil, fmt.Errorf("the binary has %d places of %d bytes for the name %q", n, len(chosen.Blank), name)
	}
	return bytes.Replace(b, []byte(chosen.Blank), []byte(padded), 1), nil
}
