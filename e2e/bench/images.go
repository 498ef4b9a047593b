package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/koloni-dev/koloni/internal/testenv/daemons"
	"github.com/koloni-dev/koloni/internal/testenv/testimage"
)

const imageName = "bench-image"

// installWithImage returns one whose settings name an OCI image, and a tar of that. It has
// this machine's bash, as bubblewrap does, and a distribution's folders, each of which is a mount.
func (b *bench) installWithImage() (k *installation, root string) {
	files := testimage.Files{}
	for _, name := range []string{"bash", "true", "ls"} {
		check(files.AddProgram(name))
	}
	for dir := range strings.FieldsSeq("boot dev home media mnt opt proc run srv sys tmp") {
		files[dir+"/"] = ""
	}
	for dir := range strings.FieldsSeq("etc root sbin usr var") {
		files[dir+"/sample"] = ""
	}
	k, root = b.install(), filepath.Join(b.newFolder(), "root.tar")
	check(files.SaveRoot(root))
	k.quietly(k.binary, "images", "import", root, imageName)
	write(k.home+"/config.toml", fmt.Sprintf("image = %q\n", imageName))
	return k, root
}

func (k *installation) quietly(name string, args ...string) {
	cmd := exec.Command(name, args...)
	cmd.Env = k.env
	if printed, err := cmd.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%s: %v\n%s", name, err, printed))
	}
}

func imageCommands(line string) func(*bench) string {
	return func(b *bench) string {
		k, _ := b.installWithImage()
		project := b.smallProject()
		defer k.up()()
		agent, peer := k.agent(project, line), bubblewrap(project, line)
		return b.compareTimes(agent, peer) + "; " + compareRates(agent, peer)
	}
}

func (b *bench) imageRunAlone() string {
	k, _ := b.installWithImage()
	project := b.smallProject()
	return b.compareTimes(k.run(project), bubblewrap(project, plainLine))
}

func (b *bench) imageAgainstDocker() string {
	if _, err := exec.LookPath("docker"); err != nil || os.Getuid() != 0 {
		return "not measured: it needs root and Docker"
	}
	k, root := b.installWithImage()
	project, dockerd := b.smallProject(), must(daemons.Docker())
	defer dockerd.Stop()
	docker := []string{"--host", dockerd.Address, "--config", b.newFolder()}
	k.quietly("docker", append(docker, "import", root, imageName)...)
	defer k.up()()
	peer := program(project, nil, "docker", append(docker, "run", "--rm", "--network", "none", "--volume", project+":"+project, imageName, "bash", "-c", plainLine)...)
	ours, theirs := medianTimes(min(b.samples, 50), k.agent(project, plainLine), peer)
	return fmt.Sprintf("%.0f x faster (%.2f ms against %.0f)", theirs/ours, ours, theirs)
}
