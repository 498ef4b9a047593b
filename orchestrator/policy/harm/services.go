package harm

import (
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/tool"
)

// serviceClients manage remote things with too many subcommands to list, so they
// are judged by their verbs.
const serviceClients = `aws awslocal gcloud gsutil bq cbt az azd azcopy doctl linode-cli hcloud vultr-cli scw civo exo oci ibmcloud aliyun yc openstack nova govc
	s3cmd s5cmd mc rclone b2 eksctl kops kind k3d minikube argocd argo flux istioctl velero kn tkn rosa cf
	vault consul nomad etcdctl heroku fly flyctl vercel netlify wrangler firebase supabase railway render amplify eb copilot dokku
	pscale neon neonctl turso atlas influx databricks snow stripe twilio sentry-cli doppler op tea huggingface-cli hf kaggle wandb
	rabbitmqctl rabbitmqadmin rpk nats pulsar-admin restic borg kopia virsh lxc incus multipass vboxmanage crane skopeo oras regctl`

// The verbs are matched with each part of a word such as batch-delete-image or apps:destroy.
const (
	destroyingVerbs = `delete del destroy remove rm rmi rb rmr rmdir rmdirs deletefile terminate purge prune drop wipe erase truncate flush forget reset revoke
		deregister unregister undefine uninstall unset teardown empty expunge cleanup drain down rollback deletion unpublish deprovision`
	changingVerbs = `create put update set add modify patch edit replace apply deploy publish release promote push upload import restore send submit invoke execute exec
		start stop restart reboot kill scale resize attach detach associate disassociate authorize enable disable cancel rotate change register write
		insert load mb mk ssh up launch migrate backup tag untag accept reject purchase allocate assign unassign activate deactivate post upgrade
		failover merge provision pause resume abort subscribe unsubscribe`
	copyingVerbs = "cp mv sync rsync scp copy copyto move moveto mirror bisync rcat pipe"
	readingVerbs = "list ls describe get show view read cat head help status info inspect lsd lsl lsf lsjson download wait search"
	// These subcommands change only the client's own settings.
	localGroups = "config configure auth login logout components extension completion init context alias dev emulators"
)

func service(c tool.Command) Harm {
	h := none
	for i, operand := range c.Operands {
		if group, _, _ := strings.Cut(operand.Text, ":"); i == 0 && !operand.Doubtful && tool.In(localGroups, group) && !tool.In("heroku dokku vault consul", c.Name) {
			return none
		}
		if strings.ContainsAny(operand.Text, "/. =") {
			continue
		}
		first := true
		for verb := range strings.FieldsFuncSeq(strings.ToLower(operand.Text), func(r rune) bool { return r == '-' || r == ':' || r == '_' }) {
			switch {
			case first && !operand.Doubtful && tool.In(readingVerbs, verb):
				return when(c.Name != "aws" || i != 1, h) // what follows only names things, as does aws's first word
			case tool.In(destroyingVerbs, verb):
				return when(c.Operands[len(c.Operands)-1].Text != "help", destroys)
			case tool.In(copyingVerbs, verb) && verb == operand.Text:
				return gravest(h, transfer(c, verb, c.Operands[i+1:]))
			case tool.In(changingVerbs, verb), verb == "run" && c.Name == "aws", verb == "copy":
				h = changes
			}
			first = false
		}
	}
	return h
}

// transfer judges a copy between storage and local files. A plain download is harmless.
func transfer(c tool.Command, verb string, places []tool.Operand) Harm {
	remote := func(place tool.Operand) bool { return isRemote(place.Word) }
	// Words before the source may be the values of options, if a certain target follows it.
	source := slices.IndexFunc(places, func(place tool.Operand) bool { return remote(place) || !place.Doubtful })
	if source > 0 && source+1 < len(places) && !places[source+1].Doubtful {
		places = places[source:]
	}
	download := len(places) > 1 && remote(places[0]) &&
		!slices.ContainsFunc(places[1:], func(place tool.Operand) bool { return remote(place) || !place.Doubtful && mayBeRemote(place.Word) })
	switch {
	case strings.HasPrefix(verb, "m") && verb != "mirror":
		return destroys
	case !download:
		return sends
	}
	return when(c.Has("--delete", "--delete-removed", "--delete-destination", "--delete-unmatched-destination-objects") ||
		c.Name == "gsutil" && c.Has("-d") || c.Name == "rclone" && strings.HasSuffix(verb, "sync"), deletes)
}

// byFirstVerb judges a program that no list describes by its first operand alone.
func byFirstVerb(c tool.Command) Harm {
	if len(c.Operands) > 0 && c.Operands[0].Text == argv.Hole && !c.Operands[0].Doubtful &&
		tool.In("kubectl oc helm terraform tofu terragrunt pulumi docker podman aws gcloud az gh", c.Name) {
		return unknown
	}
	starts := func(verbs string) bool {
		return c.Starts(1, false, func(_ int, word argv.Word) bool { return tool.In(verbs, word.Text) })
	}
	h := gravest(when(starts("delete destroy purge wipe erase drop terminate teardown nuke unpublish"), destroys), when(starts("publish deploy upload push"), publishes))
	if h == none {
		return none
	}
	// To these, such a word names a file, a test, a package or a task.
	names := c.IsPlain() || c.IsWrapper() || c.IsInterpreter() || c.HasGoals() || c.IsScript() || strings.Contains(c.Name, "test") || strings.Contains(c.Name, "lint") ||
		tool.In("apt apt-get aptitude dnf yum apk brew pip pipx go meson ruff bandit semgrep cloc tokei ginkgo behave cucumber", c.Name)
	return when(!names && !table.Knows(c) && !tool.In(serviceClients, c.Name) && !c.HasExactly("--help"), h)
}

// isPublishingTask knows the tasks of Gradle and sbt by their customary names.
func isPublishingTask(task tool.Operand) bool {
	name := strings.ToLower(task.Text[strings.LastIndexAny(task.Text, ":/+")+1:])
	if strings.HasSuffix(name, "local") || name == "publishm2" {
		return false
	}
	return strings.HasPrefix(name, "publish") || strings.HasPrefix(name, "closeandrelease") || tool.In("uploadarchives artifactorypublish bintrayupload jib sonatyperelease", name)
}
