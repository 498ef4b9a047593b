package policy

import (
	"fmt"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/mounts"
)

// File judges a file action on place, which is to be shown as path.
func (p *Policy) File(place mounts.Place, path string, writes bool) Verdict {
	var found findings
	if found.addPlace(place, path, writes); writes && len(found.list) == 0 {
		found.add(writesFile, path, "it writes a file, and the level is ask")
	}
	v := found.decide(p.LevelInForce())
	v.WritesProtected = writes && place.Kind != mounts.Ordinary
	return v
}

// addPlace is the one judgement of a path, for file actions and commands alike.
// It reports whether the action needs the path opened.
func (f *findings) addPlace(place mounts.Place, shown string, writes bool) (opens bool) {
	switch {
	case place.Kind == mounts.Blocked:
		f.addReason(refused, wire.Reason{
			Rule: "blocked-place", Matched: shown, Why: fmt.Sprintf("it is a blocked place (%s), which nothing opens", place.Rule),
			Next: "Do without it, or ask the person to copy what you need into the project.",
		})
		return false
	case writes && place.NeverWritten != "":
		f.addReason(refused, wire.Reason{Rule: "never-written", Matched: shown, Why: place.NeverWritten, Next: "Choose another name."})
		return false
	case writes && place.Writable, !writes && place.Readable:
		return false
	case place.LeftOut && writes:
		f.add(opensSecret, shown, fmt.Sprintf("it writes a secret file (%s) of the branch's own, and leaves the person's as it is", place.Rule))
	case hasStandIn(place) && writes:
		f.add(opensSecret, shown, fmt.Sprintf("it writes a secret file (%s): the real one, of which the agent has seen only a stand-in", place.Rule))
	case place.Kind == mounts.Secret && writes:
		f.add(opensSecret, shown, fmt.Sprintf("it writes a secret file (%s)", place.Rule))
	case place.Kind == mounts.Secret:
		f.add(opensSecret, shown, fmt.Sprintf("it opens a secret file (%s)", place.Rule))
	case writes && place.Kind == mounts.Steering:
		f.add(writesSteering, shown, fmt.Sprintf("it writes a steering file (%s), which makes an agent, git or an editor act later", place.Rule))
	case writes && place.Kind == mounts.Instructions:
		f.add(writesInstructions, shown, "it writes instructions that agents follow")
	case writes:
		f.addReason(refused, wire.Reason{
			Rule: concerns[readsOutside].rule, Matched: shown, Why: "it is outside the project, where only a grant of the person's allows writing",
			Next: "Write in the project or in /tmp, or ask the person to add the folder to the setting write.",
		})
		return false
	default:
		f.add(readsOutside, shown, "it reads from this machine, outside the project")
	}
	return true
}
