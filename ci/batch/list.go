package batch

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/ci"
	"github.com/koloni-dev/koloni/internal/fault"
)

const (
	maxTasks     = 100_000
	maxLineBytes = 8 << 20 // holds the longest prompt, however it is escaped
	maxFaults    = 20
)

// A list is the file's tasks, checked. They wait in a nameless temporary file, so that memory stays
// flat, and what runs is what was checked, even if the file is a pipe or is edited meanwhile.
type list struct {
	Options
	spool *os.File
	count int
	// lines has the line of each name, in lower case since some file systems ignore case.
	lines map[string]int
	// parents has a line for each folder of branches: for a/b, that is a.
	parents map[string]int
	// repeats counts the lines that are the same and have no name.
	repeats map[string]int
}

// An item is a line's own part of a task, with its name and prompt filled in.
type item struct {
	Line int
	Task wire.Task
}

func readList(o Options) (*list, error) {
	file, err := os.Open(o.File)
	if err != nil {
		return nil, fault.Invalid.Errorf("cannot read the tasks (%w); name a file with one JSON object a line", err)
	}
	defer file.Close()
	spool, err := os.CreateTemp("", "koloni-batch-")
	if err != nil {
		return nil, err
	}
	l := &list{Options: o, spool: spool, lines: map[string]int{}, parents: map[string]int{}, repeats: map[string]int{}}
	if err := cmp.Or(os.Remove(spool.Name()), l.read(file)); err != nil {
		spool.Close()
		return nil, err
	}
	l.lines, l.parents, l.repeats = nil, nil, nil
	return l, nil
}

func (l *list) read(file io.Reader) error {
	lines := bufio.NewScanner(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLineBytes)
	spool := json.NewEncoder(l.spool)
	bad := faults{file: l.File}
	number := 1
	for ; !bad.full() && lines.Scan(); number++ {
		// Files that were joined have a byte order mark in the middle.
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		if l.count++; l.count > maxTasks {
			return fault.TooLarge.Errorf("%s has over %d tasks; split it", l.File, maxTasks)
		}
		if task, err := l.check(number, line); err != nil {
			bad.add(number, err)
		} else if err := spool.Encode(item{number, task}); err != nil {
			return err
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		bad.add(number, errors.New("it is over 8 MiB; write one task a line"))
	case err != nil:
		return fault.Invalid.Errorf("cannot read the tasks (%w); name a file with one JSON object a line", err)
	case l.count == 0:
		return fault.Invalid.Errorf("%s has no tasks; write one JSON object a line", l.File)
	}
	return bad.err()
}

func (l *list) check(number int, line []byte) (wire.Task, error) {
	e, err := parseEntry(line)
	if err != nil {
		return e.Task, err
	}
	if e.PromptFile != "" {
		if !filepath.IsAbs(e.PromptFile) {
			e.PromptFile = filepath.Dir(l.File) + "/" + e.PromptFile
		}
		if e.Prompt, err = l.ReadPrompt(e.PromptFile); err != nil {
			return e.Task, err
		} else if e.Prompt == "" { // It must not turn into the default one.
			return e.Task, fault.Invalid.Errorf("its prompt_file %q is empty; say there what the agent is to do", e.PromptFile)
		}
	}
	if e.Name == "" {
		e.Name = l.nameFor(e.Task)
	}
	if l.Defaults.Name != "" {
		e.Name = l.Defaults.Name + "/" + e.Name
	}
	task, err := l.whole(e.Task)
	return e.Task, cmp.Or(err, ci.Validate(task), l.claim(e.Name, number))
}

// nameFor depends only on the line, so that a name survives lines added around it.
func (l *list) nameFor(own wire.Task) string {
	name := "task-" + digest(own)[:10]
	if l.repeats[name]++; l.repeats[name] > 1 {
		return fmt.Sprintf("%s-%d", name, l.repeats[name])
	}
	return name
}

func (l *list) claim(name string, number int) error {
	key := strings.ToLower(name)
	if other := l.lines[key]; other != 0 {
		return fault.Invalid.Errorf("line %d has the name %s too; give each task its own", other, name)
	}
	clash := l.parents[key]
	for parent := path.Dir(key); parent != "." && parent != "/"; parent = path.Dir(parent) {
		clash, l.parents[parent] = cmp.Or(clash, l.lines[parent]), number
	}
	if l.lines[key] = number; clash != 0 {
		return fault.Invalid.Errorf("git cannot have both this branch and that of line %d, since one is a folder of the other; rename one", clash)
	}
	return nil
}

// whole returns the task that is run for a line's own.
func (l *list) whole(own wire.Task) (task wire.Task, err error) {
	own.Secrets = slices.Clone(own.Secrets)
	for i, secret := range own.Secrets {
		if own.Secrets[i], err = l.Lend(secret); err != nil {
			return own, err
		}
	}
	if task = over(l.Defaults.Task, own); task.Agent != "" {
		task.Model, err = l.Model(task.Agent)
	}
	return task, err
}

// items yields them in the file's order. An error is the last.
func (l *list) items() iter.Seq2[item, error] {
	return func(yield func(item, error) bool) {
		decoder := json.NewDecoder(io.NewSectionReader(l.spool, 0, 1<<62))
		for range l.count {
			var next item
			if err := decoder.Decode(&next); !yield(next, err) || err != nil {
				return
			}
		}
	}
}

// faults are what is wrong with a file's lines.
type faults struct {
	file string
	list []error
}

func (f *faults) add(line int, err error) {
	if !f.full() {
		f.list = append(f.list, fmt.Errorf("%s, line %d: %w", f.file, line, err))
	}
}

func (f *faults) full() bool { return len(f.list) == maxFaults }

func (f *faults) err() error {
	if len(f.list) == 0 {
		return nil
	}
	more := ""
	if f.full() {
		more = "there may be more such lines, and "
	}
	return fault.Invalid.Errorf("%w\n%sno task was started", errors.Join(f.list...), more)
}
