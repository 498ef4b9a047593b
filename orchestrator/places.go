package orchestrator

import (
	"slices"

	"github.com/koloni-dev/koloni/api/wire"
)

// Places lists the paths that are guarded in a project, or in all of them if dir is "".
func (o *Orchestrator) Places(dir string) (places []wire.Place, err error) {
	person, err := o.host.Rules()
	rules := person
	if err == nil && dir != "" {
		if dir, err = o.resolveProject(dir); err == nil {
			rules, err = o.host.RulesFor(dir)
		}
	}
	if err != nil {
		return nil, err
	}
	persons := person.Matcher.Entries()
	for _, entry := range rules.Matcher.Entries() {
		place := wire.Place{Kind: entry.List, Pattern: entry.Pattern, Source: "built-in"}
		if entry.Added && slices.Contains(persons, entry) {
			place.Source = "settings"
		} else if entry.Added {
			place.Source = "project"
		}
		places = append(places, place)
	}
	return places, nil
}
