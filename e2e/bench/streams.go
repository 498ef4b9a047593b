package main

import (
	"bufio"
	"crypto/rand"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

const (
	streamBytes   = 512 << 20
	streamSamples = 9
	smallRequests = 500
	// maskedValues are in the project's .env, and one more is given by value.
	maskedValues = 40
	// serverName is the one in httptest's certificate. It is never looked up.
	serverName = "example.com"
)

// logFile makes text like a busy server's log, with its addresses, ids and hashes.
func logFile(path string) {
	file := must(os.Create(path))
	defer file.Close()
	out, random := bufio.NewWriterSize(file, 1<<20), mathrand.New(mathrand.NewPCG(1, 2))
	levels, things := []string{"INFO", "INFO", "DEBUG", "WARN"}, []string{"users", "orders", "tasks", "sessions", "keys"}
	for written := 0; written < streamBytes; {
		written += must(fmt.Fprintf(out, "2027-01-02T09:%02d:%02d.%03dZ %s [worker-%d] GET /api/v1/%s/%d from 10.%d.%d.%d status=200 took=%dms request_id=%016x msg=\"request was served\"\n",
			random.IntN(60), random.IntN(60), random.IntN(1000), levels[random.IntN(len(levels))], random.IntN(16), things[random.IntN(len(things))],
			random.IntN(1e6), random.IntN(256), random.IntN(256), random.IntN(256), random.IntN(900), random.Uint64()))
	}
	check(out.Flush())
}

// piped runs a program whose output goes through a pipe of ordinary size to cat, which drops it.
// It notes the program's largest resident memory in peakKiB, if that is not nil.
func piped(dir string, env []string, peakKiB *int64, name string, args ...string) subject {
	if peakKiB != nil { // A child's peak starts at this process's own.
		debug.FreeOSMemory()
		write("/proc/self/clear_refs", "5")
	}
	return func() {
		read, write, err := os.Pipe()
		check(err)
		from, to := exec.Command(name, args...), exec.Command("cat")
		from.Dir, from.Env, from.Stdout, from.Stderr, to.Stdin = dir, env, write, os.Stderr, read
		check(from.Start())
		check(to.Start())
		read.Close()
		write.Close()
		check(from.Wait())
		check(to.Wait())
		if peakKiB != nil {
			*peakKiB = max(*peakKiB, from.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
		}
	}
}

func maskedOutput(throughController bool) func(*bench) string {
	return func(b *bench) string {
		k, project := b.install(), b.smallProject()
		defer os.RemoveAll(project)
		logFile(project + "/server.log")
		var dotenv strings.Builder
		for i := range maskedValues {
			fmt.Fprintf(&dotenv, "SERVICE%d_KEY=%s\n", i, rand.Text())
		}
		write(project+"/.env", dotenv.String())
		if throughController {
			defer k.up()()
		}
		var peakKiB int64
		ours := piped(project, append(k.env, "TOKEN="+rand.Text()), &peakKiB, k.binary, "run", "--secret", "TOKEN", "--", "cat", "server.log")
		return ratio(medianTimes(streamSamples, ours, piped(project, nil, nil, "cat", "server.log"))) + k.peak(peakKiB)
	}
}

// peak tells the most memory that the controller took, or with none the run itself.
func (k *installation) peak(runKiB int64) string {
	if k.controller != nil {
		_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", k.controller.Process.Pid)))), "VmHWM:")
		runKiB = must(strconv.ParseInt(strings.Fields(rest)[0], 10, 64))
	}
	return fmt.Sprintf(", in %d MB", runKiB*1024/1e6)
}

// A transfer is work for curl against a server on loopback.
type transfer struct {
	secure bool
	path   string
	flags  []string
}

func download(secure bool, flags ...string) func(*bench) string {
	return transfer{secure: secure, path: "/large", flags: flags}.measure
}

func requests(flags ...string) func(*bench) string {
	return transfer{secure: true, path: fmt.Sprintf("/small/[1-%d]", smallRequests), flags: flags}.measure
}

func serveSamples(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/large" {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"path": %q, "text": %q}`, r.URL.Path, strings.Repeat("sample ", 140))
		return
	}
	w.Header().Set("Content-Length", strconv.Itoa(streamBytes))
	block := make([]byte, 256<<10)
	_, _ = rand.Read(block) // never fails
	for range streamBytes / len(block) {
		_, _ = w.Write(block) // curl tells of a failure
	}
}

// measure times an agent's whole command, against the same curl on the host.
func (t transfer) measure(b *bench) string {
	k, project := b.install(), b.smallProject()
	server := httptest.NewUnstartedServer(http.HandlerFunc(serveSamples))
	server.TLS, server.Config.ErrorLog = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}, log.New(io.Discard, "", 0)
	defer server.Close()
	scheme, direct := "http", []string{"--noproxy", "*"}
	if t.secure {
		server.StartTLS()
		authority := filepath.Join(b.newFolder(), "ca.pem")
		write(authority, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
		write(k.home+"/config.toml", fmt.Sprintf("[network]\nca = [%q]\n", authority))
		scheme, direct = "https", append(direct, "--cacert", authority)
	} else {
		server.Start()
	}
	address := server.Listener.Addr().(*net.TCPAddr)
	name := fmt.Sprintf("%s:%d", serverName, address.Port)
	args := slices.Concat([]string{"-sSf"}, t.flags, []string{scheme + "://" + name + t.path})
	direct = slices.Concat(direct, []string{"--resolve", name + ":127.0.0.1"}, args)

	defer k.up()()
	agent := k.newTurn(project, name+"="+address.String())
	ours := execute(agent, "curl '"+strings.Join(args, "' '")+"' >/dev/null")
	return ratio(medianTimes(streamSamples, ours, program(project, nil, "curl", direct...))) + k.peak(0)
}
