package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/syntax"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/cmd/koloni/stdio"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/visible"
)

// A marking is one use of koloni dotenv mark.
type marking struct {
	project, cwd string
	file         string
	names        []string
	// mark is "" if each key takes its proposal, or the person is asked.
	mark     wire.DotenvMark
	host     string
	proposed bool
	asJSON   bool
}

func newMarkDotenvCommand(projectDir *string) *cobra.Command {
	var m marking
	cmd := &cobra.Command{
		Use:   "mark [KEY...] [--harmless | --host HOST | --hidden | --proposed]",
		Short: "Mark keys as harmless, for a host, or hidden",
		Long: `Say what commands see of a key. With no flag, on a terminal, go through the keys
that have no mark. An agent can read the value of a harmless key.`,
		Example: `  koloni dotenv mark
  koloni dotenv mark PORT NODE_ENV --harmless
  koloni dotenv mark STRIPE_KEY --host api.stripe.com --file .env.local
  koloni dotenv mark --proposed`,
		ValidArgsFunction: func(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
			keys, _ := fetchDotenvKeys(cmd.Context(), *projectDir) // A completion has nowhere to show an error.
			for _, key := range keys {
				if syntax.ValidName(key.Key) && !slices.Contains(names, key.Key) { // A project's other text is not for a completion script.
					names = append(names, key.Key)
				}
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		},
	}
	flags := cmd.Flags()
	harmless := flags.Bool("harmless", false, "commands see the value, and it is not masked")
	hidden := flags.Bool("hidden", false, "commands see a made-up value")
	flags.StringVar(&m.host, "host", "", "commands see a placeholder that works for `HOST[:PORT]` alone")
	flags.BoolVar(&m.proposed, "proposed", false, "give each key that has no mark the one that koloni proposes")
	flags.StringVar(&m.file, "file", "", "only the keys of this `FILE`")
	complete(cmd, "host", cobra.NoFileCompletions)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		m.names, m.asJSON = args, *asJSON
		chosen := 0
		for mark, given := range map[wire.DotenvMark]bool{wire.DotenvHarmless: *harmless, wire.DotenvHidden: *hidden, wire.DotenvForHost: flags.Changed("host"), "": m.proposed} {
			if given {
				m.mark, chosen = mark, chosen+1
			}
		}
		switch {
		case chosen > 1:
			return usageError(cmd, "use only one of --harmless, --host, --hidden and --proposed")
		case m.mark != "" && len(args) == 0:
			return usageError(cmd, "--%s needs the keys to mark, as koloni dotenv lists them", m.mark)
		case chosen == 0 && (m.asJSON || !stdio.CanAsk()):
			return usageError(cmd, "there is no terminal to ask at. Name the keys with --harmless, --host HOST or --hidden, or use --proposed")
		case slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, "=") }):
			return usageError(cmd, "name each key without its value")
		}
		if m.project, m.cwd, err = findProject(*projectDir); err != nil {
			return err
		}
		return with(openBackend, func(b backend) error { return m.apply(cmd.Context(), b) })
	}
	return cmd
}

func (m *marking) apply(ctx context.Context, b backend) error {
	all, err := b.DotenvKeys(ctx, m.project)
	if err != nil {
		return err
	}
	keys, err := m.pick(all)
	switch {
	case err != nil:
		return err
	case len(keys) == 0 && len(all) > 0:
		say("no key is without a mark. To change one, name it: koloni dotenv mark KEY --hidden")
	case m.mark == "" && !m.proposed:
		all, err = m.walk(ctx, b, keys, all)
	default:
		for i, key := range keys {
			if keys[i] = marked(key, m.mark, m.host); m.proposed {
				keys[i] = marked(key, key.Proposed, key.Host)
			}
		}
		all, err = b.MarkDotenv(ctx, wire.DotenvMarks{Project: m.project, Keys: keys})
	}
	if err != nil {
		return err
	}
	return printDotenvKeys(all, m.asJSON)
}

func marked(key wire.DotenvKey, mark wire.DotenvMark, host string) wire.DotenvKey {
	if mark != wire.DotenvForHost {
		host = ""
	}
	return wire.DotenvKey{File: key.File, Key: key.Key, Mark: mark, Host: host}
}

// pick returns the keys that are named, or else those with no mark.
func (m *marking) pick(all []wire.DotenvKey) ([]wire.DotenvKey, error) {
	keys := slices.Clone(all)
	if m.file != "" {
		path := m.file
		if !filepath.IsAbs(path) {
			path = filepath.Join(m.cwd, path)
		}
		keys = slices.DeleteFunc(keys, func(key wire.DotenvKey) bool { return filepath.Join(m.project, key.File) != filepath.Clean(path) })
		if len(keys) == 0 {
			return nil, fault.NotFound.Errorf("--file %q is no .env file of this project, or has no keys. See them with: koloni dotenv", path)
		}
	}
	for _, name := range m.names {
		var files []string
		for _, key := range keys {
			if key.Key == name {
				files = append(files, key.File)
			}
		}
		switch {
		case len(files) == 0:
			return nil, fault.NotFound.Errorf("there is no key %q. See the keys with: koloni dotenv", name)
		// What is harmless in .env need not be so in .env.production.
		case len(files) > 1 && m.mark != "" && m.mark != wire.DotenvHidden:
			return nil, fault.Invalid.Errorf("%s is in several files: %q. Choose one with --file", name, files)
		}
	}
	return slices.DeleteFunc(keys, func(key wire.DotenvKey) bool {
		named := slices.Contains(m.names, key.Key)
		return len(m.names) > 0 && !named || key.Proposed == "" && (m.proposed || !named)
	}), nil
}

// walk asks about each key, and saves each answer at once. It returns all keys as they then stand.
func (m *marking) walk(ctx context.Context, b backend, keys, all []wire.DotenvKey) ([]wire.DotenvKey, error) {
	if len(keys) > 0 {
		say(`Say what commands may see of each key. Enter takes the answer in brackets.
  harmless   its value, which an agent can then read
  host HOST  a placeholder, which works for that host alone
  hidden     a made-up value
  skip, quit`)
	}
	for len(keys) > 0 {
		key := keys[0]
		usual := strings.Replace(describeMark(cmp.Or(key.Proposed, key.Mark), key.Host), "for ", "host ", 1)
		line, answered := askLine(fmt.Sprintf("%s in %s [%s]:", visible.Line(key.Key), visible.Line(key.File), visible.Line(usual)))
		word, host, _ := strings.Cut(cmp.Or(line, usual), " ")
		switch mark := wire.DotenvMark(strings.ToLower(word)); {
		case !answered || mark == "quit" || mark == "q":
			return all, nil
		case mark == "skip" || mark == "s":
			keys = keys[1:]
		case host == "" && (mark == wire.DotenvHarmless || mark == wire.DotenvHidden), host != "" && mark == wire.DotenvForHost:
			now, err := b.MarkDotenv(ctx, wire.DotenvMarks{Project: m.project, Keys: []wire.DotenvKey{marked(key, mark, strings.TrimSpace(host))}})
			if errors.Is(err, fault.Invalid) {
				say("%v", err)
				continue
			} else if err != nil {
				return nil, err
			}
			keys, all = keys[1:], now
		default:
			say("type harmless, hidden, skip, quit, or such as: host api.example.com")
		}
	}
	return all, nil
}
