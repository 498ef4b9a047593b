package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/pelletier/go-toml/v2/unstable"
)

// A setter checks a value from a file and stores it.
type setter func(*value) error

// A field is a name that a table may hold.
type field struct {
	name string
	set  setter
	// inner are the fields of a section, and nil for a setting.
	inner []field
	// repeats marks a section that is written [[name]], once for each item.
	repeats  bool
	required bool
}

// plain is a setting that is stored as it is read.
func plain[T any](name string, into *T, read reader[T]) field {
	return field{name: name, set: func(v *value) (err error) {
		*into, err = read(v)
		return err
	}}
}

func required(f field) field {
	f.required = true
	return f
}

func section(name string, inner ...field) field {
	return field{name: name, inner: inner, set: func(v *value) error { return readTable(v, inner) }}
}

// repeated says of f that it is a list of sections, each with these fields.
func repeated(f field, inner []field) field {
	f.inner, f.repeats = inner, true
	return f
}

// sections reads a repeated field. what names one item and its first setting.
func sections[T any](what string, read reader[T]) reader[[]T] {
	return func(v *value) ([]T, error) {
		if v.kind != unstable.Array || slices.ContainsFunc(v.inner, func(item *value) bool { return item.kind != unstable.Table }) {
			return nil, fmt.Errorf("write [[%s]], with two brackets, above each %s on the next line", v.key, what)
		}
		return list(read)(v)
	}
}

// namedSections gives each [name.NAME] to set. what is the word for one of them.
func namedSections(name, what string, most int, set setter) field {
	return field{name: name, inner: []field{}, set: func(all *value) error {
		if all.kind != unstable.Table || slices.ContainsFunc(all.inner, func(v *value) bool { return v.kind != unstable.Table }) {
			return fmt.Errorf("each %s has a section with its name; write [%s.NAME] on a line of its own, with its settings below", what, name)
		} else if len(all.inner) > most {
			return fmt.Errorf("names more than %d %ss; remove some", most, what)
		}
		for _, v := range all.inner {
			if err := set(v); err != nil {
				return v.blame(err)
			}
		}
		return nil
	}}
}

// readNamed is readTable for one of those.
func readNamed(v *value, fields []field) error {
	err := readTable(v, fields)
	if unknown, ok := errors.AsType[unknownKey](err); ok {
		// As plain text, since the file's own schema could only explain it wrongly.
		return badValue{unknown.offset, errors.New(unknown.explain(validKeys("", []field{section(v.key, fields...)})).Error())}
	}
	return err
}

// An unknownKey is an error that only the whole schema can explain.
type unknownKey struct {
	*value
	section string
}

func (u unknownKey) Error() string { return fmt.Sprintf("there is no setting %q", u.key) }

func readTable(table *value, fields []field) error {
	if table.kind != unstable.Table {
		return badValue{table.offset, fmt.Errorf("%s is a section; write [%[1]s] on a line of its own, with its settings below", table.key)}
	}
	for _, v := range table.inner {
		i := slices.IndexFunc(fields, func(f field) bool { return f.name == v.name })
		if i < 0 {
			return badValue{v.offset, unknownKey{v, table.key}}
		}
		if err := fields[i].set(v); err != nil {
			return v.blame(err)
		}
	}
	for _, f := range fields {
		if f.required && table.find(f.name) == nil {
			return fmt.Errorf("has no %s; add a line %[1]s = \"…\" below this one", f.name)
		}
	}
	return nil
}

// A validKey is a field, and the section that it is in.
type validKey struct {
	field
	section string
}

func validKeys(section string, fields []field) (keys []validKey) {
	for _, f := range fields {
		keys = append(keys, validKey{f, section})
		keys = append(keys, validKeys(dotted(section, f.name), f.inner)...)
	}
	return keys
}

func (k validKey) header() string {
	if k.repeats {
		return "[[" + dotted(k.section, k.name) + "]]"
	}
	return "[" + dotted(k.section, k.name) + "]"
}

// explain compares names without their sections, because a right name in the
// wrong section is as common as a misspelt one.
func (u unknownKey) explain(keys []validKey) error {
	isSection := u.kind == unstable.Table || u.kind == unstable.Array && len(u.inner) > 0 && u.inner[0].kind == unstable.Table
	cost := func(k validKey) int {
		cost := 2 * distance(u.key[strings.LastIndexByte(u.key, '.')+1:], k.name)
		if k.section != u.section {
			cost += 3
		}
		if isSection != (k.inner != nil) {
			cost += 3
		}
		return cost
	}
	meant := slices.MinFunc(keys, func(a, b validKey) int { return cost(a) - cost(b) })
	cure := fmt.Sprintf("%q", meant.name)
	switch {
	case meant.inner != nil:
		cure = meant.header()
	case meant.section == u.section:
	case meant.section == "":
		cure += ", above the first [section]"
	default:
		cure += " under " + keys[slices.IndexFunc(keys, func(k validKey) bool { return dotted(k.section, k.name) == meant.section })].header()
	}
	if isSection {
		return fmt.Errorf("there is no section %q; did you mean %s?", u.key, cure)
	}
	return fmt.Errorf("%w; did you mean %s?", u, cure)
}

// distance says how unlike a valid name a typed one is.
func distance(typed, valid string) int {
	switch typed = strings.ToLower(typed); {
	case typed == valid:
		return 0
	case strings.HasPrefix(typed, valid), strings.HasPrefix(valid, typed):
		return 1
	}
	return levenshtein.ComputeDistance(typed, valid)
}
