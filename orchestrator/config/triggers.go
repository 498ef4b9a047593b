package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/koloni-dev/koloni/api/wire"
)

// Each trigger on paths takes one of the 128 inotify instances that a user has by default.
const (
	maxTriggers         = 50
	maxTriggerNameBytes = 50
)

// A Trigger starts a turn that nobody watches.
type Trigger struct {
	Name, Project string
	// Exactly one of Schedule, Paths and Webhook is set.
	Schedule *Schedule
	// Paths are doublestar patterns, from the project's top folder.
	Paths []string
	// Webhook is where the signing key comes from.
	Webhook *Secret
	// Task has no name, and lacks what Env and Secrets give it when it runs.
	Task    wire.Task
	Env     []string
	Secrets []Secret
	// Written is its section on one line, and changes when that does.
	Written string
}

// triggerSections reads each [triggers.NAME].
func triggerSections(into *[]Trigger) field {
	return namedSections("triggers", "trigger", maxTriggers, func(v *value) error {
		t, err := trigger(v)
		*into = append(*into, t)
		return err
	})
}

func triggerFields(t *Trigger, zoneOf **time.Location) []field {
	task := &t.Task
	return []field{
		required(plain("project", &t.Project, text(absolutePath))),
		plain("schedule", &t.Schedule, pointerTo(text(schedule))),
		plain("zone", zoneOf, text(zone)),
		plain("paths", &t.Paths, oneOrMore(watchedPattern)),
		{name: "webhook", inner: sourceFields(new(Secret), new(Program)), set: plain("", &t.Webhook, pointerTo(signingKey)).set},
		plain("program", &task.Program, programInside),
		plain("agent", &task.Agent, text(oneOf("claude", "codex", "gemini", "opencode"))),
		plain("agent_args", &task.AgentArgs, texts(lines)),
		plain("prompt", &task.Prompt, prompt),
		plain("base", &task.Base, text(notEmpty)),
		plain("checks", &task.Checks, oneOrMore(func(line string) (string, error) { return notEmpty(unixLines(line)) })),
		plain("engine", &task.Engine, text(oneOf(wire.Engines...))),
		plain("image", &task.Image, text(ImageName)),
		plain("cache", &task.Cache, texts(oneOf(wire.CacheNames...))),
		plain("read", &task.Read, texts(anyPath)),
		plain("write", &task.Write, texts(anyPath)),
		plain("env", &t.Env, texts(variable)),
		plain("net", &task.Net, texts(hostOrPreset)),
		plain("send", &task.Send, texts(host)),
		plain("tunnel", &task.Tunnel, texts(host)),
		plain("service", &task.Service, texts(service)),
		plain("publish", &task.Publish, list(number[int](1, 65535))),
		secretSections(plain("secrets", &t.Secrets, secrets)),
		section("limits",
			plain("turn", &task.DeadlineS, seconds),
			plain("commands", &task.MaxCommands, number[int](1, 1_000_000)),
			plain("timeout", &task.TimeoutS, seconds),
			plain("memory", &task.MemoryBytes, size(wire.LeastMemoryBytes, 1<<60, true)),
			plain("pids", &task.Pids, number[int64](LeastPids, wire.MostPids)),
		),
	}
}

func trigger(v *value) (Trigger, error) {
	t := Trigger{Name: v.name, Written: v.String()}
	if !madeOf(t.Name, "-_") || !madeOf(t.Name[:1], "") || len(t.Name) > maxTriggerNameBytes {
		return t, fmt.Errorf("a trigger's name has up to %d letters, digits, - and _, and starts with a letter or digit; choose one like nightly", maxTriggerNameBytes)
	}
	var zone *time.Location
	if err := readNamed(v, triggerFields(&t, &zone)); err != nil {
		return t, err
	}
	causes := slices.DeleteFunc([]string{"schedule", "paths", "webhook"}, func(name string) bool { return v.find(name) == nil })
	switch task := t.Task; {
	case len(causes) == 0:
		return t, errors.New(`nothing sets it off; add schedule = "@daily", paths = ["docs/**"] or webhook = {variable = "MY_KEY"}`)
	case len(causes) > 1:
		return t, fmt.Errorf("has both %s and %s; keep one, and give the other a trigger of its own", causes[0], causes[1])
	case causes[0] == "paths" && len(t.Paths) == 0:
		return t, v.find("paths").blame(errors.New(`is empty; name what to watch, like ["docs/**"]`))
	case zone != nil && t.Schedule == nil:
		return t, errors.New("has a zone, which only a schedule needs; remove it")
	case (task.Program == nil) == (task.Agent == ""):
		return t, errors.New(`needs either a program or an agent; keep one, like program = ["make", "docs"] or agent = "claude"`)
	case task.Agent != "" && task.Prompt == "":
		return t, errors.New(`has an agent and no prompt; add prompt = "…"`)
	case task.Agent == "" && (task.Prompt != "" || task.AgentArgs != nil):
		return t, errors.New("has a prompt or agent_args, which only an agent needs; remove them")
	case slices.ContainsFunc(t.Secrets, func(s Secret) bool { return s.Ask }):
		return t, errors.New("has a secret with ask, and nobody is there to be asked; remove that line")
	case zone != nil:
		t.Schedule.Zone = zone
	}
	return t, nil
}

func pointerTo[T any](read reader[T]) reader[*T] {
	return func(v *value) (*T, error) {
		result, err := read(v)
		return &result, err
	}
}

func seconds(v *value) (float64, error) {
	d, err := duration(v)
	return d.Seconds(), err
}

// unixLines makes a text of several lines the same, wherever the file was saved.
func unixLines(s string) string { return strings.ReplaceAll(s, "\r\n", "\n") }

func lines(s string) (string, error) { return unixLines(s), nil }

// prompt may be as long as the file.
func prompt(v *value) (string, error) {
	if v.kind != unstable.String {
		return "", errors.New("must be text in quotes")
	}
	return notEmpty(unixLines(v.text))
}

// programInside may be a file of the project, since it runs in a container.
func programInside(v *value) ([]string, error) {
	words, err := oneOrMore(lines)(v)
	switch {
	case err != nil:
		return nil, err
	case v.kind == unstable.String && len(strings.Fields(v.text)) > 1:
		return nil, errors.New(`no shell splits it into words, so write it as a list, like ["make", "docs"] or ["sh", "-c", "make docs && make lint"]`)
	case len(words) == 0 || strings.TrimSpace(words[0]) == "":
		return nil, errors.New(`names no program; write it like ["make", "docs"]`)
	}
	return words, nil
}

// watchedPattern takes one without a slash for a name at any depth, as git does.
func watchedPattern(s string) (string, error) {
	if strings.HasPrefix(s, "/") || strings.HasPrefix(s, "!") {
		return "", fmt.Errorf(`%.100q starts with %c; name what to watch from the project's top folder, like "docs/**"`, s, s[0])
	}
	if _, err := pattern(s); err != nil {
		return "", err
	}
	if s = strings.TrimRight(s, "/"); !strings.Contains(s, "/") {
		return "**/" + s, nil
	}
	return strings.TrimPrefix(s, "./"), nil
}

// signingKey never quotes what it is given, which may be the key.
func signingKey(v *value) (Secret, error) {
	if v.kind != unstable.Table || len(v.inner) == 0 {
		return Secret{}, errors.New(`must say where the signing key comes from, and never hold it; write {variable = "MY_KEY"} or {command = ["pass", "show", "my-key"]}`)
	}
	s, err := secretWith(v, sourceFields)
	s.Name = v.key
	return s, err
}
