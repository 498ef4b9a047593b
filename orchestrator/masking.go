package orchestrator

import (
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/koloni-dev/koloni/internal/logs"
	"github.com/koloni-dev/koloni/internal/mask"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/secrets/dotenv"
)

// A masker knows what must not show in a workspace's text: the values in its
// project's secret files, and the secrets of all live turns in that project.
type masker struct {
	mu    sync.Mutex
	files atomic.Pointer[dotenv.Known] // nil until they have been read
	sets  atomic.Pointer[maskSets]
}

type maskSets struct {
	// usual is for text that a command or an agent can watch as it comes. No
	// command sees its terminal's screen, so that needs no such care, and has no lag.
	usual, terminal *mask.Set
}

func (m *masker) set() *mask.Set {
	if sets := m.sets.Load(); sets != nil {
		return sets.usual
	}
	return mask.Keys()
}

func (m *masker) setForTerminal() *mask.Set {
	if sets := m.sets.Load(); sets != nil {
		return sets.terminal
	}
	return mask.Keys()
}

func (m *masker) writer(to io.Writer) *mask.Writer { return mask.NewWriter(to, m.set) }

func (m *masker) text(s string) string { return m.set().Text(s) }

// MaskAll hides the secrets of every workspace, in text for the log.
func (o *Orchestrator) MaskAll(text string) string {
	o.mu.Lock()
	workspaces := slices.Collect(maps.Values(o.workspaces))
	o.mu.Unlock()
	for _, w := range workspaces {
		text = w.masker.text(text)
	}
	return text
}

// logFailure logs err, if there is one, for work that has no caller to tell.
func (w *workspace) logFailure(err error, message string, args ...any) {
	if err != nil {
		logs.Failure(errors.New(w.masker.text(err.Error())), message, append(args, "workspace", w.stored.ID)...)
	}
}

// readSecretFiles takes up any change in the secret files of a workspace's project.
func (o *Orchestrator) readSecretFiles(w *workspace) error {
	known, err := w.sandbox.FileSecrets()
	if err != nil || known == w.masker.files.Load() {
		return w.explainGone(err)
	}
	// Nobody may find the files known before their values are masked.
	w.masker.mu.Lock()
	defer w.masker.mu.Unlock()
	if known, err = w.sandbox.FileSecrets(); err == nil {
		o.buildMask(w, known)
		w.masker.files.Store(known)
	}
	return err
}

// remask takes up a change in the secrets of a project's turns.
func (o *Orchestrator) remask(project string) {
	for _, w := range o.workspacesIn(project) {
		w.masker.mu.Lock()
		o.buildMask(w, w.masker.files.Load())
		w.masker.mu.Unlock()
	}
}

// hideWhileInUse masks values in w's project, for as long as w is in use: a program may have kept them in its home.
func (o *Orchestrator) hideWhileInUse(w *workspace, values []string) {
	if len(values) == 0 {
		return
	}
	o.mu.Lock()
	w.keptSecrets = slices.Compact(slices.Sorted(slices.Values(slices.Concat(w.keptSecrets, values))))
	o.mu.Unlock()
	o.remask(w.stored.Project)
}

// hidePassed masks what looks like a secret in the variables that t's commands get by env, whose output is kept.
func (o *Orchestrator) hidePassed(t *turn, settings []string) {
	variables := map[string]string{}
	config.AddVariables(variables, settings, os.LookupEnv)
	maps.Copy(variables, t.grants.Env)
	var values []string
	for name, value := range variables {
		values = append(values, dotenv.DeclaredSecrets(name, value)...)
	}
	o.hideWhileInUse(t.workspace, values)
}

// buildMask needs the lock of w's masker.
func (o *Orchestrator) buildMask(w *workspace, files *dotenv.Known) {
	var held, hidden []string
	if files != nil {
		hidden = slices.Clone(files.Values)
	}
	for _, secret := range w.errand.hidden() {
		hidden = append(hidden, secret.Value)
	}
	o.mu.Lock()
	for _, t := range o.turns {
		values := t.secrets.current().Values()
		switch values.Held = withHostSpellings(values.Held); {
		case t.workspace == w:
			held, hidden = append(held, values.Held...), append(hidden, values.Hidden...)
		case t.workspace.stored.Project == w.stored.Project:
			hidden = slices.Concat(hidden, values.Held, values.Hidden)
		}
	}
	for _, other := range o.workspaces {
		if other.stored.Project == w.stored.Project {
			hidden = append(hidden, other.keptSecrets...)
		}
	}
	o.mu.Unlock()
	if len(held)+len(hidden) == 0 {
		w.masker.sets.Store(nil)
		return
	}
	w.masker.sets.Store(&maskSets{
		usual:    mask.New(mask.Values{Held: held, Hidden: hidden, Formats: true}),
		terminal: mask.New(mask.Values{Held: slices.Concat(held, hidden), Formats: true}),
	})
}

// withHostSpellings adds how values show in a host's name, which koloni puts in lower case.
func withHostSpellings(values []string) []string {
	for _, value := range values {
		if lower := strings.ToLower(value); lower != value && strings.Trim(lower, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == "" {
			values = append(values, lower)
		}
	}
	return values
}
