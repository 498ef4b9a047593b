package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
)

// An internet is all the network that a test and its koloni have: a namespace
// that stands for the user's machine, joined to a second that stands for all
// others. The test's mocks hold the addresses, and its name server knows their
// names. Every port is free there, and nothing leads out.
type internet struct {
	t  *testing.T
	ca *testCA

	mu    sync.Mutex
	names map[string]netip.Addr
	asked []string
}

// The other machines have the public addresses 11.0.0.0/24, and a private one. The user's has a public one too.
const privateAddress, ownAddress = "10.0.0.1", "11.0.1.1"

// makeMachine runs as root of new namespaces, and its parent in those of the
// other machines. Its arguments run as the user again, who cannot undo it.
const makeMachine = `
ip -batch - <<END
link set lo up
link add name near type veth peer name far netns $PPID
address add ` + ownAddress + `/24 dev near
link set near up
route add default via 11.0.1.2
END
nsenter --target $PPID --net ip -batch - <<END
link set lo up
address add 11.0.1.2/24 dev far
link set far up
route add local 11.0.0.0/24 dev lo
route add local ` + privateAddress + ` dev lo
END
echo 0 | tee /proc/sys/net/ipv4/ip_unprivileged_port_start | nsenter --target $PPID --net tee /proc/sys/net/ipv4/ip_unprivileged_port_start
echo 'nameserver 127.0.0.1' > resolv.conf
echo '127.0.0.1 localhost' > hosts
printf '%s\n' 'passwd: files' 'group: files' 'hosts: files dns' > nsswitch.conf
for file in *; do [ ! -e /etc/$file ] || mount --bind $file /etc/$file; done
exec unshare $` + userVariable + ` "$@"`

// These tell a copy of this program where it runs, and whom the test is to run as.
const placeVariable, userVariable = "KOLONI_TEST_PLACE", "KOLONI_TEST_USER"

// onAnInternet runs test in parallel, in a copy of this program that has an internet. A test does nothing besides calling it.
func onAnInternet(t *testing.T, test func(t *testing.T, w *internet)) {
	t.Helper()
	switch os.Getenv(placeVariable) {
	case "":
		isolate(t)
	case "others":
		startMachine(t)
	default:
		for i := range farSockets {
			syscall.CloseOnExec(firstFarSocket + i)
		}
		w := &internet{t: t, ca: newTestCA(t), names: map[string]netip.Addr{}}
		w.serveNames()
		test(t, w)
	}
}

// isolate runs the test again in new namespaces, and ends as that does.
func isolate(t *testing.T) {
	t.Helper()
	testenv.Containers(t)
	testenv.Program(t, "curl", "curl")
	testenv.Program(t, "ip", "iproute2")
	t.Parallel()
	self, err := os.Executable()
	must(t, err)
	cmd := exec.Command(self, "-test.v", "-test.timeout", (6 * patience).String(), "-test.run", "^"+strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^")+"$")
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), placeVariable+"=others", "KOLONI_TEST_BINARY="+binary, "GORACE=atexit_sleep_ms=0",
		fmt.Sprintf("%s=--map-user=%d --map-group=%d", userVariable, os.Getuid(), os.Getgid()))
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if tested.engine == wire.EngineContainerd { // which needs the machine's own root
		cmd.Env, cmd.SysProcAttr = append(cmd.Env, userVariable+"="), &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	}
	printed, err := cmd.CombinedOutput()
	if err == nil && strings.Contains(string(printed), "--- SKIP: "+t.Name()+" ") {
		t.Skipf("%s", printed)
	} else if err != nil || !strings.Contains(string(printed), "--- PASS: "+t.Name()+" ") {
		t.Fatalf("%v\n%s", err, printed)
	}
}

// A socket stays in the network where it was made. The test inherits these from that of the other machines.
const firstFarSocket, farSockets = 3, 16

var farSocketsTaken atomic.Int32

// startMachine runs the test once more, on the user's machine.
func startMachine(t *testing.T) {
	cmd := exec.Command("sh", append([]string{"-ec", makeMachine, "sh"}, os.Args...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), placeVariable+"=machine"), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Unshareflags: syscall.CLONE_NEWNS}
	for range farSockets {
		fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
		must(t, err)
		cmd.ExtraFiles = append(cmd.ExtraFiles, os.NewFile(uintptr(fd), "socket"))
	}
	must(t, cmd.Run())
}

// listenAt listens on whichever machine has the address.
func listenAt(address string) (net.Listener, error) {
	if !strings.HasPrefix(address, "11.0.0.") && !strings.HasPrefix(address, privateAddress+":") {
		return net.Listen("tcp", address)
	}
	taken := int(farSocketsTaken.Add(1))
	if os.Getenv(placeVariable) == "" || taken > farSockets {
		return nil, fmt.Errorf("only a test that has an internet can listen at %s, and at no more than %d such addresses", address, farSockets)
	}
	fd, at := firstFarSocket+taken-1, netip.MustParseAddrPort(address)
	socket := os.NewFile(uintptr(fd), address)
	defer socket.Close()
	if err := errors.Join(syscall.Bind(fd, &syscall.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}), syscall.Listen(fd, syscall.SOMAXCONN)); err != nil {
		return nil, err
	}
	return net.FileListener(socket)
}

// everyFrontOnline gives each front an internet of its own.
func everyFrontOnline(t *testing.T, test func(t *testing.T, f onlineFront, w *internet)) {
	t.Helper()
	t.Parallel()
	for _, way := range []string{"alone", "controller", "agent"} {
		t.Run(way, func(t *testing.T) {
			onAnInternet(t, func(t *testing.T, w *internet) { test(t, onlineFront{&front{user: w.newUser(), way: way}}, w) })
		})
	}
}

// newUser returns one whose koloni trusts the internet's CA.
func (w *internet) newUser() *user {
	w.t.Helper()
	u := newUser(w.t)
	u.configure(w.ca.setting())
	return u
}

// host gives a name a public address of its own, and returns that.
func (w *internet) host(name string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.names[name].IsValid() {
		w.names[name] = netip.AddrFrom4([4]byte{11, 0, 0, byte(1 + len(w.names))})
	}
	return w.names[name].String()
}

func (w *internet) point(name, address string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.names[name] = netip.MustParseAddr(address)
}

// site serves https://name.
func (w *internet) site(name string, handler http.Handler) *mock {
	w.t.Helper()
	return w.ca.mockHTTPS(w.host(name)+":443", handler)
}

// requireAsked checks which names the name server was ever asked for.
func (w *internet) requireAsked(want ...string) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if got := slices.Compact(slices.Sorted(slices.Values(w.asked))); !slices.Equal(got, want) {
		w.t.Fatalf("the name server was asked for %q, and not %q", got, want)
	}
}

func (w *internet) serveNames() {
	socket, err := net.ListenPacket("udp", "127.0.0.1:53")
	must(w.t, err)
	w.t.Cleanup(func() { socket.Close() })
	go func() {
		for packet := make([]byte, 4096); ; {
			size, from, err := socket.ReadFrom(packet)
			if err != nil {
				return
			}
			var query dnsmessage.Message
			if query.Unpack(packet[:size]) == nil && len(query.Questions) == 1 {
				reply, _ := w.answer(query).Pack()
				_, _ = socket.WriteTo(reply, from) // The client asks again.
			}
		}
	}()
}

func (w *internet) answer(query dnsmessage.Message) *dnsmessage.Message {
	w.mu.Lock()
	defer w.mu.Unlock()
	question := query.Questions[0]
	name := strings.TrimSuffix(question.Name.String(), ".")
	w.asked = append(w.asked, name)
	reply := &dnsmessage.Message{Header: dnsmessage.Header{ID: query.ID, Response: true, RecursionAvailable: true}, Questions: query.Questions}
	header := dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}
	switch address := w.names[name]; {
	case !address.IsValid():
		reply.RCode = dnsmessage.RCodeNameError
	case address.Is4() && question.Type == dnsmessage.TypeA:
		reply.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: address.As4()}}}
	case address.Is6() && question.Type == dnsmessage.TypeAAAA:
		reply.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AAAAResource{AAAA: address.As16()}}}
	}
	return reply
}

// agentWith starts a turn with the grants that these flags of koloni run give.
func (c *controller) agentWith(flags ...string) *agent {
	c.t.Helper()
	return c.newTurn(c.newWorkspace(wire.LevelFullAuto), wire.NewTurn{Grants: networkGrants(flags...)})
}

func networkGrants(flags ...string) (g wire.Grants) {
	lists := map[string]*[]string{"--net": &g.Net, "--send": &g.Send, "--tunnel": &g.Tunnel, "--service": &g.Service}
	for pair := range slices.Chunk(flags, 2) {
		if port, _ := strconv.Atoi(pair[1]); pair[0] == "--publish" {
			g.Publish = append(g.Publish, port)
		} else {
			*lists[pair[0]] = append(*lists[pair[0]], pair[1])
		}
	}
	return g
}

// call is send, for a wire.NewFetch or a wire.NetworkRequest.
func (a *agent) call(what action) *request {
	ctx, cancel := context.WithTimeout(a.t.Context(), 5*patience)
	r := &request{agent: a, what: what, hangUp: cancel, arrival: &arrival{ended: make(chan struct{})}}
	go func() {
		defer close(r.ended)
		if fetch, is := what.(wire.NewFetch); is {
			f, err := a.Fetch(ctx, fetch)
			r.reply, r.err = asCommand(wire.FileResult[wire.WebReply]{ID: f.ID, Path: fetch.URL, Status: f.Status, Reason: f.Reason, Permission: f.Permission, Result: f.Result}, err)
			return
		}
		g, err := a.RequestNetwork(ctx, what.(wire.NetworkRequest))
		r.reply, r.err = wire.Command{ID: g.ID, Status: wire.StatusRefused, Reason: g.Reason, Permission: g.Permission, ExitCode: new(wire.ExitRefused)}, err
		if g.Granted {
			r.reply.Status, r.reply.ExitCode = wire.StatusDone, new(0)
		}
	}()
	return r
}

// forHost waits for the request's next card, which must be about this host.
func (r *request) forHost(host string) *request {
	t := r.agent.t
	t.Helper()
	if !r.raisesCard() {
		t.Fatalf("want a card from %v", r.wait())
	} else if r.card.Kind != wire.CardNetwork || r.card.Host != host {
		t.Fatalf("want a card for %s, got %+v", host, r.card)
	}
	return r
}

// connects sends a line that may run, and that must then raise a card for a host.
func (a *agent) connects(line string) *request {
	a.t.Helper()
	return a.asks("network", wire.NewCommand{Command: unseen(line), TimeoutS: 4 * patience.Seconds()})
}

// An onlineFront takes the network's flags.
type onlineFront struct{ *front }

func (f onlineFront) run(line string, flags ...string) outcome {
	f.t.Helper()
	f.grant(flags)
	return f.front.run(line, flags...)
}

// grant gives the front's agent, if it is to have one, a new turn.
func (f onlineFront) grant(flags []string) {
	f.t.Helper()
	switch {
	case f.way != "agent":
	case f.agent == nil:
		f.controller = f.up()
		f.agent = f.controller.agentWith(flags...)
	default:
		must(f.t, errorOf(f.agent.EndTurn(f.t.Context(), f.agent.turn.ID)))
		f.agent = f.controller.newTurn(f.agent.workspace, wire.NewTurn{Grants: networkGrants(flags...)})
	}
	f.granted = flags
}

// refused runs a line that needs more than the flags grant. If a card comes, the person says no.
func (f onlineFront) refused(line string, flags ...string) outcome {
	f.t.Helper()
	if f.way != "agent" {
		return f.run(line, flags...).fails()
	}
	f.grant(flags)
	return f.agent.connects(line).decide(wire.AnswerDeny).wait().fails()
}

// lacksGrant checks that a command's result names the first host that it was refused, in its text and its fields.
func (o outcome) lacksGrant(target string) outcome {
	o.t.Helper()
	r := o.action.Refusal
	o.require(r != nil && r.Rule == "network" && r.Matched == target && r.Next != "", "a refusal of %s, not %+v,", target, r)
	return o.says(r.Rule, r.Matched, r.Why, r.Next)
}

func (c *controller) requireCards(count int) {
	c.t.Helper()
	if cards := c.allCards(); len(cards) != count {
		c.t.Fatalf("want %d cards, got %+v", count, cards)
	}
}

// exchange is a line that sends a word to a TCP server, and prints the line that comes back.
func exchange(host string, port int) string {
	return fmt.Sprintf(`(exec 3<>/dev/tcp/%s/%d && printf '\1ping\n' >&3 && read -r reply <&3 && echo "${reply:1}")`, host, port)
}
