package batch

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

// An entry is one line of the file.
type entry struct {
	wire.Task
	PromptFile string `json:"prompt_file,omitempty"`
}

// parseEntry repeats no value in an error, since one may be a secret, given by mistake.
func parseEntry(line []byte) (e entry, _ error) {
	switch {
	case !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0:
		return e, fault.Invalid.Errorf("it is not UTF-8 text; save the file as UTF-8")
	case line[0] != '{':
		return e, fault.Invalid.Errorf(`it is not a JSON object; write each task on one line, like {"name": "lint", "program": ["make", "fix"]}`)
	}
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&e); err != nil {
		return e, explainJSON(err)
	}
	switch {
	case decoder.InputOffset() < int64(len(line)):
		return e, fault.Invalid.Errorf("something follows the task's closing brace; end each task with a newline, and no comma")
	case !reflect.ValueOf(e.Model).IsZero():
		return e, fault.Invalid.Errorf("a task cannot set its model; export the client's key and base address instead")
	case slices.ContainsFunc(e.Secrets, func(s wire.Secret) bool { return s.Value != "" }):
		return e, fault.Invalid.Errorf("a secret's value must not be in the file; export it, and give only its name and host")
	case e.Prompt != "" && e.PromptFile != "":
		return e, fault.Invalid.Errorf("it has both a prompt and a prompt_file; keep one")
	}
	return e, checkRepeats(line)
}

func explainJSON(err error) error {
	if wrong, is := errors.AsType[*json.UnmarshalTypeError](err); is {
		return fault.Invalid.Errorf("%s cannot take this %s; it takes %s", wrong.Field[strings.LastIndex(wrong.Field, ".")+1:], strings.Fields(wrong.Value)[0], shape(wrong.Type))
	}
	if field, is := strings.CutPrefix(err.Error(), "json: unknown field "); is {
		return fault.Invalid.Errorf("a task has no field %.100s; see koloni's docs/ci.md for those that it has", field)
	}
	return fault.Invalid.Errorf("it is not JSON (%w); write each task whole on one line", err)
}

func shape(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "text in quotes"
	case reflect.Slice:
		return "a list in [ ]"
	case reflect.Map, reflect.Struct:
		return "an object in { }"
	case reflect.Float64:
		return "a number"
	default:
		return "a whole number, with no point"
	}
}

// checkRepeats finds a field that is there twice. The decoder would silently drop the first, which may be a check.
func checkRepeats(object []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(object))
	_, err := decoder.Token()
	for seen := map[string]bool{}; err == nil && decoder.More(); {
		key, _ := decoder.Token() // The object has been decoded once.
		field := strings.ToLower(fmt.Sprint(key))
		if seen[field] {
			return fault.Invalid.Errorf("it has the field %q twice; keep one", field)
		}
		seen[field], err = true, decoder.Decode(new(json.RawMessage))
	}
	return err
}

// over returns a line's task with the defaults under it. Lists of checks and grants add up.
func over(defaults, t wire.Task) wire.Task {
	d := defaults
	if len(t.Program) == 0 {
		if t.Agent == "" || t.Agent == d.Agent {
			t.AgentArgs = slices.Concat(d.AgentArgs, t.AgentArgs)
		}
		if t.Agent, t.Prompt = cmp.Or(t.Agent, d.Agent), cmp.Or(t.Prompt, d.Prompt); t.Agent == "" {
			t.Program = d.Program
		}
	}
	t.Base, t.Engine, t.Image = cmp.Or(t.Base, d.Base), cmp.Or(t.Engine, d.Engine), cmp.Or(t.Image, d.Image)
	t.DeadlineS, t.MaxCommands = cmp.Or(t.DeadlineS, d.DeadlineS), cmp.Or(t.MaxCommands, d.MaxCommands)
	t.TimeoutS, t.MemoryBytes, t.Pids = cmp.Or(t.TimeoutS, d.TimeoutS), cmp.Or(t.MemoryBytes, d.MemoryBytes), cmp.Or(t.Pids, d.Pids)
	t.Checks, t.Read, t.Write, t.Cache = added(d.Checks, t.Checks), added(d.Read, t.Read), added(d.Write, t.Write), added(d.Cache, t.Cache)
	t.Net, t.Send, t.Tunnel = added(d.Net, t.Net), added(d.Send, t.Send), added(d.Tunnel, t.Tunnel)
	t.Service, t.Publish, t.Secrets = added(d.Service, t.Service), added(d.Publish, t.Publish), added(d.Secrets, t.Secrets)
	env := map[string]string{}
	maps.Copy(env, d.Env)
	maps.Copy(env, t.Env)
	t.Env = env
	return t
}

// added returns a new list, with each item once.
func added[T comparable](defaults, own []T) (all []T) {
	seen := map[T]bool{}
	for _, item := range slices.Concat(defaults, own) {
		if !seen[item] {
			seen[item], all = true, append(all, item)
		}
	}
	return all
}

// digest tells whether a task is the same as before. A key that has been replaced changes nothing.
func digest(t wire.Task) string {
	t.Secrets = slices.Clone(t.Secrets)
	for i := range t.Secrets {
		t.Secrets[i].Value = ""
	}
	text, _ := json.Marshal(t) // Its numbers came from JSON, or from flags that were checked.
	return fmt.Sprintf("%x", sha256.Sum256(text))
}
