package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/visible"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/policy/rule"
)

// fields lists every setting: where it goes, how it is read, and how a
// project's value merges with the person's.
func (l *layer) fields() []field {
	s := &l.Settings
	return []field{
		l.personal(plain("engine", &s.Engine, text(oneOf(wire.Engines...)))),
		l.personal(section("docker", plain("host", &s.Docker.Host, text(notEmpty)))),
		l.personal(section("containerd",
			plain("address", &s.Containerd.Address, text(notEmpty)),
			plain("runtime", &s.Containerd.Runtime, text(notEmpty)),
		)),
		l.personal(plain("warm", &s.Warm, number[int](0, MostWarm))),
		setting(l, "image", &s.Image, text(ImageName), anyChangeLoosens),
		l.personal(plain("port", &s.Port, number[int](0, 65535))),
		setting(l, "level", &s.Level, text(oneOf(wire.Levels...)), l.levelIsCeiling),
		setting(l, "deletes", &s.DeletesAllowed, text(deletesAllowed), allowingLoosens),
		setting(l, "cache", &s.Cache, texts(oneOf(wire.CacheNames...)), addingLoosens),
		setting(l, "read", &s.Read, texts(anyPath), addingLoosens),
		setting(l, "write", &s.Write, texts(anyPath), addingLoosens),
		setting(l, "env", &s.Env, texts(variable), addingLoosens),
		setting(l, "net", &s.Net, texts(hostOrPreset), addingLoosens),
		setting(l, "send", &s.Send, texts(host), addingLoosens),
		setting(l, "tunnel", &s.Tunnel, texts(host), addingLoosens),
		setting(l, "service", &s.Service, texts(service), addingLoosens),
		setting(l, "publish", &s.Publish, list(number[int](1, 65535)), addingLoosens),
		l.personal(section("network",
			plain("ca", &s.Network.CAFiles, oneOrMore(caFile)),
			plain("proxy", &s.Network.Proxy, text(proxy)),
		)),
		section("limits",
			setting(l, "timeout", &s.Limits.Timeout, duration, moreLoosens),
			setting(l, "turn", &s.Limits.Turn, duration, moreLoosens),
			setting(l, "card", &s.Limits.Card, duration, moreLoosens),
			setting(l, "memory", &s.Limits.MemoryBytes, size(wire.LeastMemoryBytes, 1<<60, true), moreMemoryLoosens),
			setting(l, "pids", &s.Limits.Pids, number[int64](LeastPids, wire.MostPids), moreLoosens),
			setting(l, "output", &s.Limits.OutputBytes, size(1<<10, 256<<20, false), moreLoosens),
			setting(l, "disk_reserve", &s.Limits.DiskReserveBytes, size(1<<20, 1<<60, true), lessLoosens),
		),
		l.personal(section("load",
			plain("running", &s.Load.Running, number[int](2, 100_000)),
			plain("queued", &s.Load.Queued, number[int](0, 100_000)),
			plain("wait", &s.Load.Wait, duration),
			plain("cards", &s.Load.Cards, number[int](1, 10_000)),
		)),
		l.personal(section("record",
			plain("age", &s.Record.Age, age),
			plain("size", &s.Record.Bytes, size(1<<20, 1<<60, false)),
		)),
		section("paths",
			setting(l, "secret", &s.Paths.Secret, texts(pattern), addingTightens),
			setting(l, "steering", &s.Paths.Steering, texts(pattern), addingTightens),
			setting(l, "exempt", &s.Paths.Exempt, texts(pattern), addingLoosens),
			setting(l, "blocked", &s.Paths.Blocked, texts(l.blockedPath), addingTightens),
		),
		section("rules",
			setting(l, "allow", &s.Rules, texts(l.rule(wire.RuleAllow)), addingLoosens),
			setting(l, "deny", &s.Rules, texts(l.rule(wire.RuleDeny)), addingTightens),
		),
		section("workspace",
			setting(l, "include", &s.Workspace.Include, texts(projectPath), addingLoosens),
			// It runs with no card, and with grants that the person may have meant for other lines.
			setting(l, "setup", &s.Workspace.Setup, oneOrMore(notEmpty), addingLoosens),
			setting(l, "net", &s.Workspace.Grants.Net, texts(hostOrPreset), addingLoosens),
			setting(l, "send", &s.Workspace.Grants.Send, texts(host), addingLoosens),
			setting(l, "service", &s.Workspace.Grants.Service, texts(service), addingLoosens),
			setting(l, "cache", &s.Workspace.Grants.Cache, texts(oneOf(wire.CacheNames...)), addingLoosens),
			setting(l, "env", &s.Workspace.Env, texts(variable), addingLoosens),
		),
		section("merge",
			setting(l, "checks", &s.Merge.Checks, oneOrMore(notEmpty), addingTightens),
		),
		section("hooks",
			hookSections(setting(l, "pre", &s.Hooks.Pre, hooks, addingLoosens)),
			hookSections(setting(l, "post", &s.Hooks.Post, hooks, addingLoosens)),
		),
		secretSections(setting(l, "secrets", &s.Secrets, secrets, addingLoosens)),
		l.serverSections(),
		l.personal(triggerSections(&s.Triggers)),
		l.personal(section("approvers", hookApprover(&s.Approvers.Hook), phone(&s.Approvers.Phone), classifier(&s.Approvers.Classifier))),
	}
}

// A merge puts a file's value on top of the one so far, and says whether that
// gives agents more.
type merge[T any] func(before, value T) (merged T, loosens bool)

func setting[T any](l *layer, name string, into *T, read reader[T], merge merge[T]) field {
	return field{name: name, set: func(v *value) error {
		value, err := read(v)
		if err != nil {
			return err
		}
		merged, loosens := merge(*into, value)
		if loosens {
			l.loosens = append(l.loosens, visible.Line(v.key+" = "+v.String()))
		}
		if !loosens || l.trusted {
			*into = merged
		}
		return nil
	}}
}

// personal keeps f from a project, even a trusted one.
func (l *layer) personal(f field) field {
	if l.project != "" {
		f.set = func(*value) error {
			return errors.New("only your own settings may set this, and never a project's; move it to your config.toml")
		}
	}
	return f
}

func addingTightens[T any](before, more []T) ([]T, bool) { return slices.Concat(before, more), false }

func addingLoosens[T any](before, more []T) ([]T, bool) {
	return slices.Concat(before, more), len(more) > 0
}

func anyChangeLoosens(before, value string) (string, bool) { return value, value != before }

func allowingLoosens(before, allowed bool) (bool, bool) { return allowed, allowed && !before }

func moreLoosens[T int64 | time.Duration](before, limit T) (T, bool) { return limit, limit > before }

func lessLoosens(before, reserve int64) (int64, bool) { return reserve, reserve < before }

func moreMemoryLoosens(before, limit int64) (int64, bool) {
	return limit, orHalfTheMachine(limit) > orHalfTheMachine(before)
}

// levelIsCeiling sets the ceiling even without trust, since none is looser than any.
func (l *layer) levelIsCeiling(before, level wire.Level) (wire.Level, bool) {
	if l.project != "" {
		l.MostLevel = level
	}
	return level, level.AtMost(before) != level
}

func (l *layer) blockedPath(s string) (string, error) {
	if l.project == "" {
		return absolutePath(s)
	}
	path, err := anyPath(s)
	if err != nil {
		return "", err
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(l.project, path)
	}
	if pathkind.Within(l.project, path) {
		return "", fmt.Errorf("%q would block the project itself; name a file or folder in it", s)
	}
	return path, nil
}

func (l *layer) rule(effect wire.RuleEffect) func(string) (Rule, error) {
	return func(s string) (Rule, error) {
		pattern, err := rule.Parse(s)
		if err == nil && effect == wire.RuleAllow {
			err = pattern.CheckAllow()
		}
		return Rule{effect, pattern, l.file}, err
	}
}
