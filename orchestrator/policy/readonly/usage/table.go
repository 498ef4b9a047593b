// Package usage knows how common programs read their arguments. What it knows
// is in the text files beside it, in the format that readers.txt describes.
package usage

import (
	_ "embed"
	"maps"
	"strings"
	"sync"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

var (
	//go:embed readers.txt
	readers string
	//go:embed others.txt
	others string
	//go:embed git.txt
	git string
)

// A Role is what an operand or an option's value is to the program.
type Role string

// The roles, as the tables spell them.
const (
	Text     Role = "text"
	Read     Role = "read"     // a path that is looked at
	Write    Role = "write"    // a path that is changed
	Maybe    Role = "maybe"    // it may be a path, or hold one after = or @
	Output   Role = "output"   // a path that is changed, unless it is a setting such as a=b
	Names    Role = "names"    // a pattern that picks files
	Code     Role = "code"     // a program in another language
	Folder   Role = "folder"   // where the other paths start from
	Parts    Role = "parts"    // paths between commas, colons, spaces and equals signs
	At       Role = "at"       // text, or a path after @
	Revision Role = "revision" // git's: a revision, a path or REVISION:PATH
	URL      Role = "url"
	Variable Role = "variable" // the name of a shell variable that is set
	Sed      Role = "sed"      // a script
	Awk      Role = "awk"      // a script
	Command  Role = "command"  // the words of another call
	Args     Role = "args"     // the arguments of an unknown program
	Extra    Role = "extra"    // an operand past those in the table
)

// Traits are what the tables say of a program or of an option.
type Traits uint16

// The traits of programs, then those of options, in the order of traitNames.
const (
	Listed  Traits = 1 << iota // it is on the read-only list
	Tame                       // none of its options or operands does harm, so they need not be known
	InOrder                    // its options end at the first operand
	Whole                      // -abc is one option
	Literal                    // it has no options
	Bundled                    // its first word may be options with no dash
	Copies                     // its last operand is where the others go

	Refused  // it is not read-only
	Runs     // it runs another program
	Edits    // it makes the program write its operands
	Spares   // it makes the program only read its operands
	First    // it stands in for the first operand
	Needed   // the program only reads if it is given one such option
	Lists    // it makes the program take any number of patterns
	Unlisted // the tables do not have it as it was typed
)

const traitNames = "listed tame inorder whole literal bundled copies refused runs edits spares first needed lists"

// Has reports whether t has any of the traits.
func (t Traits) Has(traits Traits) bool { return t&traits != 0 }

// A Program is a program's or a subcommand's entry in the tables.
type Program struct {
	Traits
	roles       []Role
	repeats     bool // the last role is that of all further operands
	needsOption bool
	options     map[string]option
	subcommands map[string]*Program
	letters     argv.Syntax
}

type option struct {
	traits Traits
	role   Role // "" if it takes no value
	words  int  // the words that it takes when no value is attached. The last has the role.
}

// programs holds every program as a subcommand.
var programs = sync.OnceValue(func() *Program {
	root := &Program{}
	var entry *Program
	for line := range strings.Lines(readers + others + git) {
		switch line[0] {
		case '#', '\n':
		case '\t':
			entry.addOptions(root, line)
		default:
			entry = root.addEntry(line)
		}
	}
	return root
})

func (p *Program) addEntry(line string) *Program {
	colon := strings.LastIndexByte(line, ':')
	entry := &Program{options: map[string]option{}}
	for word := range strings.FieldsSeq(line[colon+1:]) {
		if trait := traitNamed(word); trait != 0 {
			entry.Traits |= trait
			continue
		}
		word, entry.repeats = strings.CutSuffix(word, "...")
		entry.roles = append(entry.roles, Role(word))
	}
	for name := range strings.SplitSeq(line[:colon], ", ") {
		space := strings.LastIndexByte(name, ' ')
		parent := p.find(name[:space+1])
		if parent.subcommands == nil {
			parent.subcommands = map[string]*Program{}
		}
		parent.subcommands[name[space+1:]] = entry
	}
	return entry
}

func (p *Program) find(name string) *Program {
	for word := range strings.FieldsSeq(name) {
		p = p.subcommands[word]
	}
	return p
}

func (p *Program) addOptions(root *Program, line string) {
	if name, ok := strings.CutPrefix(line, "\tlike "); ok {
		other := root.find(name)
		maps.Copy(p.options, other.options)
		p.letters.Attached += other.letters.Attached
		return
	}
	var traits Traits
	for word := range strings.FieldsSeq(line) {
		if word[0] != '-' {
			traits |= traitNamed(word)
			continue
		}
		name, _, _ := strings.Cut(word, "=")
		value := word[len(name):]
		o := option{traits, Role(strings.TrimLeft(value, "=?")), strings.Count(value, "=") - strings.Count(value, "?")}
		if value != "" && o.role == "" {
			o.role = Text
		}
		if p.Has(Whole) || name[1] == '-' {
			p.options[name] = o
			continue
		}
		for letter := range strings.SplitSeq(name[1:], "") {
			p.options["-"+letter] = o
			if p.letters.Attached = strings.ReplaceAll(p.letters.Attached, letter, ""); o.role != "" {
				p.letters.Attached += letter
			}
		}
	}
	p.needsOption = p.needsOption || traits.Has(Needed)
}

func traitNamed(word string) Traits {
	trait := Traits(1)
	for name := range strings.FieldsSeq(traitNames) {
		if name == word {
			return trait
		}
		trait <<= 1
	}
	return 0
}
