package build

import (
	"cmp"
	"fmt"
	"iter"
	"runtime"
	"slices"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/shell"

	"github.com/koloni-dev/koloni/internal/fault"
)

const (
	byteOrderMark = "\uFEFF"
	// maxExpanded limits a line with variables that koloni works out, before and after.
	maxExpanded = 4 << 10

	buildItYourself = "build it yourself, and then run: docker save IMAGE | koloni images import - NAME"
)

// An outline is what a Dockerfile reaches for. The daemon is the one that
// interprets it, so whatever may be read in two ways counts as the wider, or is refused.
type outline struct {
	// bases are the images that it starts or copies from.
	bases []string
	// fetches are the lines for which the daemon itself may use the network, whatever RUN is given.
	fetches []string
	// runs and copies say whether it has a command, and a use for the context.
	runs, copies bool
	// syntax says that it names a program to interpret it, which neither builder runs.
	syntax bool

	// args are the given ones, and the platform's if they are declared.
	args    map[string]string
	globals map[string]string
	stages  map[string]bool
}

// outlineOf reads a Dockerfile to the end of the target stage. It adds to args.
func outlineOf(text, target string, args map[string]string) (*outline, error) {
	o := &outline{args: args, globals: map[string]string{}, stages: map[string]bool{}}
	text = strings.TrimPrefix(text, byteOrderMark)
	for line := range strings.Lines(text) {
		switch directive := strings.ToLower(strings.Join(strings.Fields(line), "")); {
		case strings.HasPrefix(directive, "#syntax="):
			o.syntax = true
		case strings.HasPrefix(directive, "#escape=`"):
			return nil, fault.Invalid.Errorf("it sets another escape character, which is for Windows images; remove that line")
		}
	}
	started := false
	for number, line := range instructions(text) {
		var err error
		switch keyword, rest := cutWord(line); {
		case strings.Contains(line, "\n"):
			err = fault.Invalid.Errorf(`builders disagree on whether a line goes on after \\; put a space between the two, or quote them`)
		case keyword == "FROM" && target != "" && o.stages[target]:
			return o, nil
		case keyword == "FROM":
			started, err = true, o.from(rest)
		case keyword == "ARG":
			o.declare(rest, !started)
		default:
			err = o.step(line)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	switch {
	case !started && strings.Contains(text, "\r") && !strings.Contains(strings.TrimSpace(text), "\n"):
		return nil, fault.Invalid.Errorf("its lines end with CR alone, which no builder takes; save it with LF or CRLF")
	case !started:
		return nil, fault.Invalid.Errorf("it has no FROM; start it with FROM IMAGE")
	case target != "" && !o.stages[target]:
		return nil, fault.Invalid.Errorf("it has no stage %.100q; name one that follows AS", target)
	}
	return o, nil
}

// instructions yields each with its lines joined, and the number of the first.
// One with a doubtful end keeps its newline.
func instructions(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		var joined strings.Builder
		first := 0
		for i, line := range strings.Split(text, "\n") {
			if trimmed := strings.TrimSpace(line); trimmed == "" || trimmed[0] == '#' {
				continue
			}
			first = cmp.Or(first, i+1)
			line, goesOn := strings.CutSuffix(strings.TrimRight(strings.TrimRight(line, "\r"), " \t"), `\`)
			if joined.WriteString(line); goesOn && strings.HasSuffix(line, `\`) {
				joined.WriteByte('\n')
			} else if goesOn {
				continue
			}
			if !yield(first, joined.String()) {
				return
			}
			joined.Reset()
			first = 0
		}
		if first > 0 {
			yield(first, joined.String())
		}
	}
}

// cutWord returns the first word in upper case.
func cutWord(line string) (keyword, rest string) {
	line = strings.TrimSpace(line) + " "
	end := strings.IndexFunc(line, unicode.IsSpace)
	return strings.ToUpper(line[:end]), strings.TrimSpace(line[end:])
}

// expand splits text into words, with the arguments that come before the first FROM filled in. It runs nothing.
func (o *outline) expand(text string) (words []string, err error) {
	size := len(text)
	// A shell would make more of these than a builder does.
	plain := !strings.ContainsAny(text, "(`") && strings.Count(text, "{") == strings.Count(text, "${")
	if plain && size <= maxExpanded {
		words, err = shell.Fields(text, func(name string) string {
			if size += len(o.globals[name]); size > maxExpanded {
				return ""
			}
			return o.globals[name]
		})
	}
	if !plain || err != nil || size > maxExpanded {
		return nil, fault.Invalid.Errorf("koloni cannot work out %.100q, and so which images are used; write it more simply", text)
	}
	return words, nil
}

func (o *outline) declare(text string, global bool) {
	words := strings.Fields(text)
	for _, name := range words {
		if value := platformArg(name); value != "" && o.args[name] == "" {
			o.args[name] = value
		}
	}
	if !global {
		return
	}
	expanded, err := o.expand(text)
	if err != nil {
		// That matters only if a FROM uses it, and then this value is refused.
		for _, word := range words {
			name, _, _ := strings.Cut(word, "=")
			expanded = append(expanded, name+"=${"+name+"}")
		}
	}
	for _, word := range expanded {
		name, value, hasDefault := strings.Cut(word, "=")
		if given, isGiven := o.args[name]; isGiven {
			o.globals[name] = given
		} else if hasDefault {
			o.globals[name] = value
		}
	}
}

// platformArg returns what BuildKit would give an argument of this name, and Docker's other builder does not.
func platformArg(name string) string {
	switch name {
	case "TARGETOS", "BUILDOS":
		return "linux"
	case "TARGETARCH", "BUILDARCH":
		return runtime.GOARCH
	case "TARGETPLATFORM", "BUILDPLATFORM":
		return "linux/" + runtime.GOARCH
	}
	return ""
}

func (o *outline) from(text string) error {
	words, err := o.expand(text)
	if err != nil {
		return err
	}
	if len(words) > 0 && strings.HasPrefix(words[0], "--platform=") {
		// The daemon pulls if the image that it has is for another.
		o.fetches, words = append(o.fetches, "FROM "+text), words[1:]
	}
	if len(words) != 1 && (len(words) != 3 || !strings.EqualFold(words[1], "AS")) {
		return fault.Invalid.Errorf("FROM %.100q does not come to one image; write FROM IMAGE [AS NAME], and give each argument a value", text)
	}
	err = o.use(words[0])
	if len(words) == 3 {
		o.stages[words[2]] = true
	}
	return err
}

// trigger notes a base image's ONBUILD step. The daemon reads it as a whole file, in which a comment or a joined line could hide the keyword.
func (o *outline) trigger(line string) error {
	if strings.ContainsAny(line, "\r\n"+byteOrderMark) {
		return fault.Refused.Errorf("%.100q is not one plain line; use another base, or %s", line, buildItYourself)
	}
	return o.step(line)
}

// step notes an instruction other than FROM and ARG.
func (o *outline) step(line string) error {
	keyword, rest := cutWord(line)
	if keyword == "ONBUILD" {
		keyword, rest = cutWord(rest)
	}
	if keyword != "RUN" && keyword != "COPY" && keyword != "ADD" {
		return nil
	}
	words := strings.Fields(rest)
	for i, word := range words {
		if opensHeredoc(word, words[i+1:]) {
			return fault.Invalid.Errorf("a here-document needs BuildKit, which koloni does not use; put the text in a file, or %s", buildItYourself)
		}
	}
	if keyword == "RUN" {
		if o.runs = true; strings.HasPrefix(rest, "--") {
			return fault.Refused.Errorf("RUN %.100q asks for more than a plain command gets; remove the option, or %s", words[0], buildItYourself)
		}
		return nil
	}
	o.copies = true
	// An address has a colon, which a variable or an escape could bring.
	if keyword == "ADD" && slices.ContainsFunc(words, func(word string) bool { return !isPlainOwner(word) && strings.ContainsAny(word, `:$\`) }) {
		o.fetches = append(o.fetches, "ADD "+rest)
	}
	for _, word := range words {
		if from, ok := strings.CutPrefix(strings.Map(dropQuoting, word), "--from="); ok && (from == "" || strings.Trim(from, "0123456789") != "") {
			if err := o.use(from); err != nil {
				return err
			}
		}
	}
	return nil
}

func isPlainOwner(word string) bool {
	return strings.HasPrefix(word, "--chown=") && !strings.Contains(word, "/")
}

func dropQuoting(r rune) rune {
	if strings.ContainsRune(`"'\`, r) {
		return -1
	}
	return r
}

// opensHeredoc tells << EOF from a shift such as << 2.
func opensHeredoc(word string, following []string) bool {
	name, ok := strings.CutPrefix(strings.TrimLeft(word, "0123456789"), "<<")
	if ok && name == "" {
		return len(following) > 0 && !strings.ContainsAny(following[0][:1], "0123456789$")
	}
	return ok && name[0] != '<'
}

func (o *outline) use(image string) error {
	if image == "scratch" || o.stages[image] {
		return nil
	}
	o.bases = append(o.bases, image)
	return checkBase(image)
}

// checkBase refuses all but an image's name. Podman also takes a transport, with which it reads the host's files.
func checkBase(image string) error {
	isOdd := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-/:@", r)
	}
	transport, _, hasColon := strings.Cut(image, ":")
	transports := []string{"atomic", "containers-storage", "dir", "docker-archive", "docker-daemon", "oci", "oci-archive", "ostree", "sif", "tarball"}
	if image == "" || strings.ContainsAny(image[:1], "./-") || strings.ContainsFunc(image, isOdd) || strings.Contains(image, "//") || strings.Contains(image, "..") ||
		hasColon && slices.Contains(transports, transport) {
		return fault.Invalid.Errorf("%.100q is not the name of an image or a stage; write [REGISTRY/]NAME[:TAG]", image)
	}
	return nil
}
