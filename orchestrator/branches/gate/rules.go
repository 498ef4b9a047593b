package gate

import "github.com/koloni-dev/koloni/api/wire"

// A rule is a kind of finding. Those that are worse come first.
type rule uint8

const (
	givenSecret rule = iota
	unsafeName
	standIn
	uncheckedFile
	fileValue
	keyFormat
	secretFile
	steeringFile
	outsideLink
	submodule
	largeFile
	ruleCount
)

const (
	rewrite  = "take it out of every commit on the branch, since a later commit does not undo it"
	acceptIt = "If it may be published, accept this finding by its id. If not, " + rewrite + "."
	sayYes   = "Read the change and say yes to it, or " + rewrite + "."
)

// In why, %s is what was noted with the finding.
var wording = [ruleCount]struct {
	name      string
	severity  wire.Severity
	why, next string
}{
	givenSecret:   {"given-secret", wire.SeverityBlocked, "holds the secret %s, which was given to a turn", "No yes overrides this. Clear it with koloni scrub, undo or discard."},
	unsafeName:    {"unsafe-name", wire.SeverityBlocked, "%s", "Give it another name in every commit on the branch."},
	standIn:       {"stand-in", wire.SeverityBlocked, "it holds koloni's stand-in for a secret file, whose made-up values must not take the place of yours", "Have the agent " + rewrite + "."},
	uncheckedFile: {"unchecked-file", wire.SeverityBlocked, "it unpacks to over 64 MiB more than 20 times its size, so it cannot be searched for secrets", "Commit it yourself, and " + rewrite + "."},
	fileValue:     {"secret-value", wire.SeverityAccept, "holds a value from the project's secret files", acceptIt},
	keyFormat:     {"key-format", wire.SeverityAccept, "holds what looks like a key or a token", acceptIt},
	secretFile:    {"secret-file", wire.SeverityAccept, "a secret file is added or changed (%s)", acceptIt},
	steeringFile:  {"steering-file", wire.SeverityAsk, "a steering file is changed (%s), and that can make an agent, git or an editor act later", sayYes},
	outsideLink:   {"outside-link", wire.SeverityAsk, "it is a link, and %s", sayYes},
	submodule:     {"submodule", wire.SeverityAsk, "%s", sayYes},
	largeFile:     {"large-file", wire.SeverityAsk, "it is over 50 MiB, and would stay in the project's history for good", "Say yes to it, or " + rewrite + "."},
}

// MayBeSecret is false only of a finding whose rule has nothing to do with secrets.
func MayBeSecret(f wire.Finding) bool {
	for _, r := range []rule{unsafeName, standIn, steeringFile, outsideLink, submodule, largeFile} {
		if f.Rule == wording[r].name {
			return false
		}
	}
	return true
}

// A place is where a secret is.
type place uint8

const (
	inFile place = iota
	inName
	inCommit
)

func (p place) String() string {
	return [...]string{"it", "its name", "a commit's message, author or other header"}[p]
}
