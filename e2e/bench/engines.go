package main

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv/daemons"
)

const (
	engineSamples = 20
	engineRounds  = 3
	engineBurst   = 24

	// underGVisor leaves ctr on runc.
	underGVisor = `containerd.runtime = "gvisor"`
)

// A rival is a daemon's own client, with the same image as koloni.
type rival struct {
	name string
	run  subject
}

// onDaemon gives measure an agent on that engine and the daemon's own ways to run its line. The first makes a fresh container.
func onDaemon(engine string, measure func(ours subject, rivals []rival) string, settings ...string) func(*bench) string {
	client, start := "docker", func() (*daemons.Daemon, error) { return daemons.Docker() }
	if engine == wire.EngineContainerd {
		client, start = "ctr", daemons.Containerd
	}
	return func(b *bench) string {
		if _, err := exec.LookPath(client); err != nil || os.Getuid() != 0 {
			return "not measured: it needs root and " + engine
		}
		k, root := b.installWithImage()
		project, daemon := b.smallProject(), must(start())
		defer daemon.Stop()
		k.env = append(k.env, wire.AddressVariable(engine)+"="+daemon.Address, "DOCKER_CONFIG="+b.newFolder())
		write(k.home+"/config.toml", fmt.Sprintf("engine = %q\nimage = %q\n", engine, imageName)+strings.Join(settings, "\n"))
		rivals := k.dockerRivals
		if engine == wire.EngineContainerd {
			rivals = k.containerdRivals
		}
		defer k.up()()
		return measure(k.agent(project, plainLine), rivals(project, root))
	}
}

func (k *installation) dockerRivals(project, root string) []rival {
	k.quietly("docker", "import", root, imageName)
	run := []string{"run", "--rm", "--network", "none", "--volume", project + ":" + project}
	k.quietly("docker", slices.Concat(run, []string{"--detach", "--interactive", "--stop-signal", "KILL", "--name", "lasting", imageName, "bash"})...)
	return []rival{
		{"docker run --rm", program(project, k.env, "docker", append(run, imageName, "bash", "-c", plainLine)...)},
		{"docker exec", program(project, k.env, "docker", "exec", "lasting", "bash", "-c", plainLine)},
	}
}

// containerdRivals gives ctr the image as a folder, which spares it a snapshot.
func (k *installation) containerdRivals(project, root string) []rival {
	rootfs := k.newFolder()
	k.quietly("tar", "-xf", root, "-C", rootfs)
	return []rival{{"ctr run --rm", func() {
		program(project, k.env, "ctr", "run", "--rm", "--env", "PATH=/bin", "--mount", fmt.Sprintf("type=bind,src=%s,dst=%[1]s,options=rbind", project),
			"--rootfs", rootfs, rand.Text(), "bash", "-c", plainLine)()
	}}}
}

// aSecondApart also keeps each rival clear of the refilling of koloni's pool.
func aSecondApart(ours subject, rivals []rival) string {
	subjects := append([]rival{{run: ours}}, rivals...)
	times := make([][]float64, len(subjects))
	for range engineSamples {
		for i, s := range subjects {
			time.Sleep(time.Second)
			times[i] = append(times[i], timed(s.run))
		}
	}
	var results []string
	for i, r := range rivals {
		oursMS, theirsMS := median(times[0]), median(times[1+i])
		results = append(results, fmt.Sprintf("%.1f x faster than %s (%.2f ms against %.0f)", theirsMS/oursMS, r.name, oursMS, theirsMS))
	}
	return strings.Join(results, "; ")
}

// backToBack leaves the start of each burst untimed, so that koloni gains nothing from a pool that was full.
func backToBack(ours subject, rivals []rival) string {
	const untimed = 8
	var times [2][]float64
	for range engineRounds {
		for i, work := range []subject{ours, rivals[0].run} {
			time.Sleep(3 * time.Second)
			for range untimed {
				work()
			}
			times[i] = append(times[i], timed(func() {
				for range engineBurst {
					work()
				}
			})/engineBurst)
		}
	}
	return ratio(median(times[0]), median(times[1]))
}
