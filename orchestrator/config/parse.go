package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/koloni-dev/koloni/internal/fault"
)

// parse reads the content of a settings file. Of several mistakes it reports
// the one that comes first.
func parse(file string, content []byte) (*Settings, error) {
	content, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil {
		return nil, fault.Invalid.Errorf("%s: %w; save it as UTF-8", file, err)
	}
	var tree map[string]any
	if err := toml.Unmarshal(content, &tree); err != nil {
		line := 1
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ = syntax.Position()
		}
		return nil, fault.Invalid.Errorf(`%s:%d: %s; the file must be TOML in UTF-8, with lines like engine = "native"`,
			file, line, strings.TrimPrefix(err.Error(), "toml: "))
	}

	settings := Defaults()
	mistakes := apply(settings.setters(), "", tree)
	if len(mistakes) == 0 {
		return settings, nil
	}
	lines := keyLines(content)
	first := slices.MinFunc(mistakes, func(a, b mistake) int { return lines[a.place] - lines[b.place] })
	return nil, fault.Invalid.Errorf("%s:%d: %w", file, lines[first.place], first.err)
}

type mistake struct {
	place place
	err   error
}

func apply(setters map[string]setter, prefix string, table map[string]any) (mistakes []mistake) {
	for _, name := range slices.Sorted(maps.Keys(table)) {
		key, value := prefix+name, table[name]
		inner, isTable := value.(map[string]any)
		switch {
		case setters[key] != nil:
			if err := setters[key](value); err != nil {
				at := place{key, wholeValue}
				if item, ok := errors.AsType[itemError](err); ok {
					at.item = item.index
				}
				mistakes = append(mistakes, mistake{at, fmt.Errorf("%s: %w", key, err)})
			}
		case slices.Contains(sections, key) && isTable:
			mistakes = append(mistakes, apply(setters, key+".", inner)...)
		case slices.Contains(sections, key):
			mistakes = append(mistakes, mistake{place{key, wholeValue}, fmt.Errorf("%s is a section; write [%[1]s] on a line of its own, with its settings below", key)})
		default:
			mistakes = append(mistakes, mistake{place{key, wholeValue}, unknownKey(setters, prefix, name, isTable)})
		}
	}
	return mistakes
}

var sections = []string{"limits", "paths"}

// unknownKey compares names without their sections, because a right name in
// the wrong section is as common as a misspelt one.
func unknownKey(setters map[string]setter, prefix, name string, isTable bool) error {
	if isTable {
		return fmt.Errorf("there is no section %q; did you mean [%s]?", prefix+name, nearest(name, sections))
	}
	sectionOf := map[string]string{}
	for key := range setters {
		dot := strings.IndexByte(key, '.') + 1
		sectionOf[key[dot:]] = key[:dot]
	}
	meant := nearest(name, slices.Sorted(maps.Keys(sectionOf)))
	where := ""
	switch section := sectionOf[meant]; section {
	case prefix:
	case "":
		where = ", above the first [section]"
	default:
		where = " under [" + strings.TrimSuffix(section, ".") + "]"
	}
	return fmt.Errorf("there is no setting %q; did you mean %q%s?", prefix+name, meant, where)
}

func nearest(name string, choices []string) string {
	name = strings.ToLower(name)
	distance := func(choice string) int {
		if strings.HasPrefix(name, choice) || strings.HasPrefix(choice, name) {
			return 0
		}
		return levenshtein.ComputeDistance(name, choice)
	}
	return slices.MinFunc(choices, func(a, b string) int { return distance(a) - distance(b) })
}
