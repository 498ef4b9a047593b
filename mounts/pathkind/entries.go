package pathkind

import "slices"

// An Entry is one line of the lists, for showing.
type Entry struct {
	// List is blocked, secret, steering or exempt.
	List string
	// Pattern is what Blocked and Match.Rule call it.
	Pattern string
	// Added says that the Rules gave it.
	Added bool
}

// Entries lists all that m guards or exempts by its name.
func (m *Matcher) Entries() (entries []Entry) {
	seen := map[Entry]bool{}
	add := func(entry Entry) {
		if !seen[entry] {
			seen[entry], entries = true, append(entries, entry)
		}
	}
	added := func(list string, ps patterns) {
		for _, p := range ps.list {
			add(Entry{list, p.text, true})
		}
	}
	for _, p := range m.places {
		add(Entry{"blocked", p.path, p.added})
	}

	added("secret", m.secret)
	for _, name := range secretFolders {
		add(Entry{List: "secret", Pattern: name})
	}
	for _, name := range slices.Concat([]string{dotenv}, secretFiles, tokenFiles, secretExtensions, keyExtensions) {
		rule, _ := secretFileRule(name)
		add(Entry{List: "secret", Pattern: rule})
	}
	add(Entry{List: "secret", Pattern: serviceKeyRule})
	add(Entry{List: "secret", Pattern: sshKeyRule})

	added("steering", m.steering)
	for _, name := range slices.Concat(steeringNames, instructionFiles, []string{lintStaged}) {
		rule, _ := steeringRule(name)
		add(Entry{List: "steering", Pattern: rule})
	}
	for _, rule := range []string{pthRule, sitePackagesRule, repositoryRule} {
		add(Entry{List: "steering", Pattern: rule})
	}
	added("exempt", m.exempt)
	return entries
}
