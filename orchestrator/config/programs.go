package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/koloni-dev/koloni/api/wire"
)

const (
	hookTimeout       = 10 * time.Second
	classifierTimeout = 20 * time.Second
	// leastOpenTopic is the shortest topic that may serve as its own password.
	leastOpenTopic = 20
)

func programFields(p *Program) []field {
	return []field{required(plain("command", &p.Command, command)), plain("timeout", &p.Timeout, duration)}
}

func hookFields(p *Program) []field {
	return append(programFields(p), plain("actions", &p.Actions, actions))
}

func hookSections(f field) field { return repeated(f, hookFields(new(Program))) }

func hooks(v *value) ([]Program, error) {
	return sections("hook, and its command", func(item *value) (Program, error) {
		hook := Program{Timeout: hookTimeout}
		err := readTable(item, hookFields(&hook))
		return hook, err
	})(v)
}

func command(v *value) ([]string, error) {
	if v.kind != unstable.Array && (v.kind != unstable.String || strings.ContainsFunc(v.text, unicode.IsSpace)) {
		return nil, errors.New(`no shell splits it into words, so write it as a list, like ["python3", "~/bin/check.py"]`)
	}
	words, err := oneOrMore(commandWord)(v)
	switch {
	case err != nil:
		return nil, err
	case len(words) == 0 || words[0] == "":
		return nil, errors.New(`names no program; write it like ["python3", "~/bin/check.py"]`)
	case strings.Contains(words[0], "/") && !filepath.IsAbs(words[0]):
		return nil, fmt.Errorf("%q is relative, and koloni runs no program from a project; start it with / or ~/, or name one on your PATH", words[0])
	}
	return words, nil
}

func commandWord(word string) (string, error) {
	if strings.HasPrefix(word, "~/") {
		return expandHome(word)
	}
	return word, nil
}

func actions(v *value) ([]wire.ActionKind, error) {
	kinds, err := texts(oneOf(
		wire.ActionCommand, wire.ActionRead, wire.ActionWrite, wire.ActionEdit, wire.ActionGlob, wire.ActionSearch, wire.ActionList,
		wire.ActionFetch, wire.ActionNetwork, wire.ActionSecret, wire.ActionTool,
	))(v)
	if err == nil && len(kinds) == 0 {
		return nil, errors.New("is empty; name some actions, or leave it out for all of them")
	}
	return kinds, err
}

// approver is a section that turns on the approver that its fields fill in.
func approver[T any](name string, into **T, filled *T, check func() error, fields ...field) field {
	return field{name: name, inner: fields, set: func(v *value) error {
		if err := readTable(v, fields); err != nil {
			return err
		}
		*into = filled
		return check()
	}}
}

func hookApprover(into **Program) field {
	p := new(Program)
	return approver("hook", into, p, func() error { return nil }, programFields(p)...)
}

func phone(into **Phone) field {
	p := new(Phone)
	check := func() error {
		if p.TokenEnv == "" && len(p.Topic) < leastOpenTopic {
			return fmt.Errorf("whoever guesses the topic can answer your cards; make it at least %d random characters, or protect it and set token_env", leastOpenTopic)
		}
		return nil
	}
	return approver("phone", into, p, check,
		required(plain("server", &p.Server, text(baseURL))),
		required(plain("topic", &p.Topic, text(topic))),
		plain("token_env", &p.TokenEnv, text(variableName)),
	)
}

func classifier(into **Classifier) field {
	c := &Classifier{Timeout: classifierTimeout}
	check := func() error {
		if strings.HasSuffix(c.URL, "/chat/completions") {
			return errors.New("the url must be the API's base; take /chat/completions off its end")
		}
		return nil
	}
	return approver("classifier", into, c, check,
		required(plain("url", &c.URL, text(baseURL))),
		required(plain("model", &c.Model, text(notEmpty))),
		plain("key_env", &c.KeyEnv, text(variableName)),
		plain("timeout", &c.Timeout, duration),
	)
}
