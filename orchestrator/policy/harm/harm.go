// Package harm tells which commands need a person's yes at every level: those
// whose text shows that they delete, discard work, send data or destroy things.
// What a script does inside is not counted; the container is the wall for that.
package harm

import (
	"path"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/tool"
)

// A Kind is a kind of harm. A later one is graver.
type Kind uint8

// The kinds.
const (
	DeletesFiles Kind = iota + 1 // deletes or empties plain files, and nothing else
	Discards                     // loses work or history in version control
	Sends                        // sends data off the machine, or publishes
	Destroys                     // removes or replaces data, resources or parts of a system
)

// A Harm is what a command would do.
type Harm struct {
	Kind Kind
	Why  string
}

var (
	none        Harm
	deletes     = Harm{DeletesFiles, "it deletes files"}
	empties     = Harm{DeletesFiles, "it wipes what a file holds"}
	discards    = Harm{Discards, "it discards uncommitted work"}
	forgets     = Harm{Discards, "it deletes or rewrites branches, tags or history"}
	pushes      = Harm{Sends, "it sends commits to another repository"}
	sends       = Harm{Sends, "it sends data off the machine"}
	mails       = Harm{Sends, "it sends mail"}
	commands    = Harm{Sends, "it runs a command on another machine"}
	publishes   = Harm{Sends, "it publishes or deploys"}
	changes     = Harm{Sends, "it changes something in a remote service"}
	forcePushes = Harm{Destroys, "it overwrites or deletes history in another repository"}
	withdraws   = Harm{Destroys, "it withdraws something that was published"}
	destroys    = Harm{Destroys, "it deletes or replaces resources"}
	dropsData   = Harm{Destroys, "it deletes or overwrites data in a database"}
	wipes       = Harm{Destroys, "it overwrites a disk"}
	breaks      = Harm{Destroys, "it removes or stops a part of the system"}
	unknown     = Harm{Destroys, "the text does not tell its subcommand, and some of them destroy things"}
)

// Of returns the gravest harm that a call's text shows.
func Of(call argv.Call) (Harm, bool) {
	c := tool.Read(call)
	h := judge(c)
	if inner, ok := c.Inner(); ok {
		h = gravest(h, judge(inner))
	} else if h == none {
		h = byFirstVerb(c)
	}
	return h, h != none
}

// OfRedirect returns the harm of opening a path with a redirect.
func OfRedirect(file argv.Word, write bool) (Harm, bool) {
	for _, prefix := range []string{"/dev/tcp/", "/dev/udp/"} {
		// A connection that is opened for reading can be written too.
		if address, ok := strings.CutPrefix(file.Text, prefix); ok {
			if host, _, _ := strings.Cut(address, "/"); !isLoopback(host) {
				return sends, true
			}
			return none, false
		}
	}
	switch {
	case write && isDisk(file):
		return wipes, true
	case write && path.Clean(file.Text) == "/proc/sysrq-trigger":
		return breaks, true
	}
	return none, false
}

func judge(c tool.Command) Harm {
	if asksForHelp(c) || isDryRun(c) {
		return none
	}
	listed, _ := table.Find(c)
	return gravest(byArguments(c), listed)
}

// byArguments judges the programs that the table's forms cannot describe.
func byArguments(c tool.Command) Harm {
	// In Windows PowerShell, these two are other names of Invoke-WebRequest.
	if tool.In("curl wget", c.Name) && slices.ContainsFunc([]string{"-Method", "-Body", "-InFile"}, c.HasExactly) && webRequest(c) != none {
		return sends
	}
	switch c.Name {
	case "git", "hub":
		return git(c)
	case "gh", "glab":
		return forge(c)
	case "gradle", "sbt":
		return when(slices.ContainsFunc(c.Operands, isPublishingTask), publishes)
	case "docker", "podman", "nerdctl":
		options, _ := argv.Syntax{Short: "o", Long: []string{"--output", "--cache-to"}}.Split(c.Args())
		return when(slices.ContainsFunc(options.Values("-o", "--output", "--cache-to"), func(output argv.Word) bool {
			return strings.Contains(output.Text, "type=registry") || strings.Contains(output.Text, "push=true")
		}), publishes)
	case "vercel": // it deploys unless told otherwise
		return gravest(service(c), when(!slices.ContainsFunc(c.Operands, func(o tool.Operand) bool { return !o.Doubtful }) && !c.Has("-v", "-h"), publishes))
	case "rm", "shred", "truncate", "tee", "cp", "mv", "dd", "dcfldd":
		return fileTool(c)
	case "rsync":
		return rsync(c)
	case "robocopy":
		return robocopy(c)
	case "scp", "pscp":
		return scp(c)
	case "ssh", "autossh", "mosh", "rsh", "plink":
		return ssh(c)
	case "nc", "ncat", "netcat", "telnet":
		return netcat(c)
	case "socat":
		return socat(c)
	case "openssl":
		return openssl(c)
	case "curl", "curlie":
		return curl(c)
	case "wget", "wget2":
		return wget(c)
	case "http", "https", "httpie", "xh", "xhs":
		return httpie(c)
	case "invoke-webrequest":
		return webRequest(c)
	case "grpcurl", "websocat", "wscat":
		return when(!slices.ContainsFunc(c.Operands, func(o tool.Operand) bool { return isLocalURL(o.Word) }), sends)
	case "mongo", "mongosh":
		return when(anyText(c, mongoDestroys), dropsData)
	case "redis-cli", "valkey-cli", "keydb-cli":
		return redis(c)
	}
	switch {
	case strings.HasPrefix(c.Name, "mkfs"), strings.HasPrefix(c.Name, "newfs"):
		return wipes
	case isCmdlet(c, "remove-") && !tool.In("remove-item remove-variable remove-module remove-alias remove-job", c.Name), isCmdlet(c, "unregister-"):
		return destroys
	case isCmdlet(c, "publish-"), isCmdlet(c, "send-"):
		return sends
	}
	h := when(tool.In(sqlClients, c.Name) && anyText(c, sqlDestroys), dropsData)
	if tool.In(serviceClients, c.Name) {
		h = gravest(h, service(c))
	}
	return h
}

// isCmdlet knows one of PowerShell's by its verb. A script may be named like one, but comes with a folder or an ending.
func isCmdlet(c tool.Command, verb string) bool {
	return strings.HasPrefix(c.Name, verb) && !strings.ContainsAny(c.Words[0].Text, "./")
}

func when(applies bool, h Harm) Harm {
	if applies {
		return h
	}
	return none
}

// gravest prefers the first of two that are equally grave.
func gravest(a, b Harm) Harm {
	if b.Kind > a.Kind {
		return b
	}
	return a
}

// asksForHelp accepts --help alone, or after nothing but the subcommands of a
// program that is known to read it there.
func asksForHelp(c tool.Command) bool {
	args := c.Args()
	if len(args) == 0 {
		return false
	}
	last := args[len(args)-1].Text
	if len(args) == 1 && tool.In("--help --version -help /?", last) {
		return true
	}
	return tool.In("--help -help -h", last) && len(args) > 1 && (tool.In(helpAfterVerbs, c.Name) || tool.In(serviceClients, c.Name)) &&
		!slices.ContainsFunc(args[:len(args)-1], func(word argv.Word) bool { return tool.IsOption(word) || !word.Known() })
}

const helpAfterVerbs = `git gh glab hg svn jj npm pnpm yarn bun cargo twine poetry uv gem dotnet docker podman docker-compose kubectl oc helm
	terraform tofu terragrunt pulumi cdk serverless prisma manage.py django-admin alembic`

// isDryRun knows only programs that honour the option: others may ignore it, and go on.
func isDryRun(c tool.Command) bool {
	var spellings string
	switch c.Name {
	case "cargo":
		spellings = "--dry-run -n"
	case "npm", "pnpm", "bun", "poetry", "uv", "gradle", "rclone", "wrangler", "docker", "docker-compose", "semantic-release", "release-it", "jsr", "deno", "s3cmd":
		spellings = "--dry-run"
	case "kubectl", "oc", "helm":
		spellings = "--dry-run --dry-run=client --dry-run=server"
	case "aws":
		spellings = "--dry-run --dryrun"
	case "remove-item", "ri", "clear-content":
		spellings = "-whatif"
	default:
		return false
	}
	dry := false
	for _, word := range c.Args() {
		switch text := strings.ToLower(word.Text); {
		case text == "--":
			return dry
		case tool.In(spellings, text):
			dry = true
		case strings.HasPrefix(text, "--no-dry"), strings.HasPrefix(text, "--dry-run="), dry && (text == "false" || word.Splits):
			return false
		}
	}
	return dry
}

// givenLast reports whether an option is given, and no later one may take it back.
func givenLast(options argv.Options, short, long string) (given bool) {
	for _, option := range options {
		switch {
		case option.Name == short, option.Name == long:
			given = true
		case option.Is("--no-" + long[2:]), option.Name == "--no-"+short[1:]:
			given = false
		}
	}
	return given
}

// anyText tests the call's input, and each argument without the option that it is attached to.
func anyText(c tool.Command, test func(string) bool) bool {
	return c.Stdin != nil && test(c.Stdin.Text) || slices.ContainsFunc(c.Args(), func(word argv.Word) bool {
		if name, value, attached := strings.Cut(word.Text, "="); attached && tool.IsOption(word) && !strings.ContainsAny(name, " \n") {
			return test(value)
		}
		// The text may follow a few combined letters, as in -Ne"…".
		for start := 2; tool.IsOption(word) && word.Text[1] != '-' && start < min(len(word.Text), 6); start++ {
			if test(word.Text[start:]) {
				return true
			}
		}
		return test(word.Text)
	})
}
