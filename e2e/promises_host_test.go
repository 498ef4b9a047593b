package e2e

// Promise 1: a command sees no file, process or variable of the host that was not granted.

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

// Tests put marker in what a command must not see, and public in what it must.
const (
	marker = "made-up-marker-7f3a"
	public = "plain-to-see"
)

func TestFilesOutsideTheProjectAreOutOfReach(t *testing.T) {
	everyFront(t, func(t *testing.T, f *front) {
		files := []string{f.root + "/beside", f.home + "/notes", f.home + "/.ssh/config", f.home + "/.aws/config"}
		for _, file := range files {
			f.write(file, marker)
		}
		f.write("own", public)
		must(t, os.Symlink(files[0], f.path("link")))
		look := "cat own link ../beside /proc/1/root" + files[0] + " " + bashWords(files...)
		f.sh(look).shows(marker)
		f.run(look).shows(public).lacks(marker)

		f.run("echo changed | tee own link ../new " + bashWords(files...))
		f.sh("cat own ../beside ../new ~/notes ~/.ssh/config ~/.aws/config").prints("changed\n" + strings.Repeat(marker, 4))

		f.run("cat ../beside; echo changed > ../beside", "--read", files[0]).fails().prints(marker)
		f.run("echo granted > ../beside", "--write", files[0]).ok()
		f.run("cat ../beside").lacks("granted")
		f.sh("cat ../beside").prints("granted\n")
	})
}

func TestAToolchainComesWithoutItsCredentials(t *testing.T) {
	everyContainer(t, func(_ *testing.T, f *front) {
		for _, name := range []string{".cargo/credentials.toml", ".cargo/config.toml", "kit/.netrc", "kit/etc/npmrc", "kit/bin/.env", ".npmrc"} {
			f.write(f.home+"/"+name, "token="+marker)
		}
		f.write(f.home+"/.cargo/bin/cargo", "#!/bin/sh\necho first\n")
		f.write(f.home+"/kit/bin/kit", "#!/bin/sh\necho second\n")
		f.prependPath(f.home + "/.cargo/bin:" + f.home + "/kit/bin")
		f.run("cargo; kit; grep -rs token= ~").prints("first\nsecond\n")
		f.run("echo >> ~/kit/bin/kit").fails().says("Read-only")
	})
}

func TestKolonisOwnFilesAreOutOfReach(t *testing.T) {
	for name, place := range map[string]string{"beside the project": "..", "in the project": "tools"} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.koloniHome = u.path(place + "/koloni")
			u.env = append(u.env, "KOLONI_HOME="+u.koloniHome)
			u.configure("# " + marker + "\n")
			u.write("own", public)
			c := u.up()
			look := fmt.Sprintf("cat own; cd %s; cat koloni/config.toml %s; head -c 6 koloni/state/record.db", place, c.keyFile)
			u.sh(look).shows(marker, c.key, "SQLite")
			for _, run := range []func(string) outcome{c.newAgent().runUnseen, c.newAgent().plantLs().runAsLs, func(line string) outcome { return u.inside(line) }} {
				run("(" + look + ")").prints(public)
				run("(cd " + place + "; echo 'read = [\"/\"]' > koloni/config.toml; mv koloni moved; mv ../tools ../moved)")
				u.sh("cat $KOLONI_HOME/config.toml").prints(tested.settings(t) + "# " + marker + "\n")
			}
		})
	}
}

func TestKolonisBinaryInAProjectCannotBeReplaced(t *testing.T) {
	u := newUser(t)
	u.sh("mkdir bin; cp " + binary + " bin/koloni; echo " + public + " > bin/other").ok()
	u.sh(`bin/koloni run -- bash -c 'cat bin/other; head -c 4 bin/koloni; mv bin/other bin/koloni; rm -f bin/koloni; mv bin moved'`).prints(public + "\n")
	u.sh("cmp bin/koloni " + binary).ok()
}

func TestNoGrantOpensABlockedPlace(t *testing.T) {
	u := newUser(t)
	shared := u.root + "/shared"
	u.configure(fmt.Sprintf("# %s\n[paths]\nblocked = [%q]\n", marker, shared+"/customers"))
	u.write(u.home+"/.ssh/config", marker)
	u.write(shared+"/customers/list", marker)
	u.write(shared+"/.env", marker)
	u.write(shared+"/notes", public)
	must(t, os.Symlink(u.home+"/.ssh", u.root+"/link"))
	blocked := []string{u.home + "/.ssh", u.home + "/.ssh/config", u.root + "/link", shared + "/../home/.ssh", shared + "/customers", u.koloniHome, binary, "/proc"}
	try := func() {
		for _, flag := range []string{"--read", "--write"} {
			for _, path := range blocked {
				u.inside("echo ran", flag, path).exits(wire.ExitRefused).prints("").says("blocked")
			}
			u.inside("grep -rsh . "+shared, flag, shared).prints(public + "\n")
			u.inside("grep -rs . ~/.ssh", flag, u.home).lacks(marker)
		}
	}
	try()
	c := u.up()
	try()
	for _, path := range blocked {
		request := wire.NewWorkspace{Project: u.project, InPlace: true, Level: wire.LevelFullAuto, Grants: wire.Grants{Read: []string{path}}}
		if _, err := c.person.CreateWorkspace(t.Context(), request); err == nil || !strings.Contains(err.Error(), "blocked") {
			t.Errorf("a workspace that reads %s: %v", path, err)
		}
	}
}

func TestTheHostsProcessesAreOutOfReach(t *testing.T) {
	everyContainer(t, func(_ *testing.T, f *front) {
		sleep := longSleep()
		pid := f.start(f.command("bash", "-c", "exec "+sleep)).cmd.Process.Pid
		eventually(f.t, "the host's process runs", func() bool { return processRuns(sleep) })
		f.write("look", fmt.Sprintf("#!/bin/sh\nkill -0 %d && echo signalled\ncat /proc/[0-9]*/cmdline | tr '\\0' ' '\n", pid))
		f.sh("./look").shows("signalled", sleep)
		f.run("./look").shows("./look").lacks("signalled").lacks(sleep)
	})
}

func TestVariablesPassOnlyByListOrByName(t *testing.T) {
	everyContainer(t, func(_ *testing.T, f *front) {
		f.env = append(f.env, "TZ="+public, "UNLISTED="+marker, "API_TOKEN="+marker, "NVM_AUTH_TOKEN="+marker,
			"npm_config_registry=https://me:"+marker+"@registry.invalid")
		const look = "env; cat /proc/[0-9]*/environ"
		f.run(look).shows("TZ=" + public).lacks(marker).lacks("KOLONI_HOME")
		f.run(look, "--env", "API_TOKEN=test").shows("API_TOKEN=test").lacks(marker)
		f.run(look).lacks("API_TOKEN")
	})
}

func TestWorkspacesShareNothingButTheProject(t *testing.T) {
	u := newUser(t)
	u.needPython()
	c := u.up()
	first, second := c.newAgent(), c.newAgent()
	first.run("echo home > ~/note; echo tmp > /tmp/note; export NOTE=variable; echo project > note").ok()
	_, ask := first.serve()
	look := "cat note ~/note /tmp/note; printenv NOTE; " + ask
	first.runUnseen(look).prints("project\nhome\ntmp\nvariable\n" + served)
	second.runUnseen(look).prints("project\n").says("refused")
	second.plantLs().runAsLs(look).prints("project\n")
	u.inside(look).prints("project\n").says("refused")
}
