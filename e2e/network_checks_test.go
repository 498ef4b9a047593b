package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/websocket"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
)

func TestARefusedHostNamesItsRuleAndTheNextStep(t *testing.T) {
	onAnInternet(t, func(t *testing.T, w *internet) {
		u := w.newUser()
		w.site("docs.example", replyWith("page\n"))
		u.inside(getDocs).exits(6).says("koloni: ", "`docs.example`", "(rule: network)", "add --net docs.example")
		const post = "curl -sS -d note https://docs.example/"
		u.inside(post, "--net", "docs.example").says("`docs.example:443`", "(rule: network)", "add --send docs.example").shows("koloni", "add --send docs.example")
		var record wire.Page[wire.Command]
		u.koloni("log", "--json").ok().decode(&record)
		for _, target := range []string{"docs.example", "docs.example:443"} {
			i := slices.IndexFunc(record.Items, func(c wire.Command) bool { return c.Refusal != nil && c.Refusal.Matched == target })
			if i < 0 {
				t.Fatalf("no command was refused %s: %+v", target, record.Items)
			}
			outcomeOf(t, record.Items[i]).lacksGrant(target)
		}
		u.up().newAgent().connects(post).decide(wire.AnswerDeny).wait().lacksGrant("docs.example:443").
			says(`POST /v1/network-requests {"host": "docs.example", "port": 443, "send": true}`)
	})
}

func TestAFetchGrantOnlyFetches(t *testing.T) {
	onAnInternet(t, func(t *testing.T, w *internet) {
		u := w.newUser()
		docs, database := w.site("docs.example", replyWith("page\n")), mockTCP(t, w.host("docs.example")+":7000", echoBytes)
		const each = `for version in --http1.1 --http2; do for how in '-X GET' -I '-d note' '-X GET -d note' '-T README' '-X DELETE'; do
			curl -sS -o /dev/null -w '%{http_code} ' $version $how https://docs.example/page; done; done`

		u.inside(each, "--net", "docs.example").prints(strings.Repeat("200 200 403 403 403 403 ", 2)).says("--send docs.example")
		docs.requireHeard(slices.Repeat([]string{"GET docs.example/page", "HEAD docs.example/page"}, 2)...)
		u.inside(each, "--send", "docs.example").prints(strings.Repeat("200 ", 12)).quiet()

		for _, flags := range [][]string{{"--net", "docs.example:7000"}, {"--send", "docs.example"}, {"--send", "docs.example:7001"}} {
			// gVisor catches only the ports that a grant names, so koloni does not hear of the others.
			if refused := u.inside(exchange("docs.example", 7000), flags...).fails(); tested.runtime != "gvisor" || flags[0] == "--net" {
				refused.says("--send docs.example:7000")
			}
		}
		database.requireUntouched()
		u.inside(exchange("docs.example", 7000), "--send", "docs.example:7000").ok().prints("ping\n")
	})
}

func TestNoNameIsLookedUpBeforeItsGrant(t *testing.T) {
	onAnInternet(t, func(_ *testing.T, w *internet) {
		u := w.newUser()
		for _, name := range []string{"corp.example", "docs.corp.example", "notcorp.example"} {
			w.site(name, replyWith(name+"\n"))
		}
		const lookUps = "getent hosts carried-out.other.example; getent ahosts docs.corp.example; true"
		u.inside(lookUps).prints("")
		u.inside(lookUps, "--net", "*.corp.example").shows("198.1").lacks("11.0.0.")
		c := u.up()
		c.newAgent().runUnseen(lookUps).shows("carried-out.other.example").lacks("11.0.0.")
		c.requireCards(0)
		w.requireAsked()

		u.inside("curl -fsS https://{corp,notcorp,docs.corp}.example/", "--net", "*.corp.example").prints("docs.corp.example\n").says("--net corp.example", "--net notcorp.example")
		w.requireAsked("docs.corp.example")
		u.inside("curl -fsS https://missing.corp.example/", "--net", "*.corp.example").fails().says("rule: unreachable", "no such host")
	})
}

func TestOnlyPublicAddressesAreDialled(t *testing.T) {
	onAnInternet(t, func(t *testing.T, w *internet) {
		u := w.newUser()
		// A server listens at each address, so only koloni keeps a request from it.
		public := w.host("public.example")
		var servers []*mock
		for _, address := range []string{"", privateAddress, public} {
			servers = append(servers, mockHTTP(t, address+":80", replyWith("page\n")))
		}
		for _, address := range []string{privateAddress, ownAddress, "127.0.0.1", "0.0.0.0", "::1", "::ffff:" + privateAddress, "::ffff:" + ownAddress} {
			w.point("docs.example", address)
			u.inside("curl -fsS http://docs.example/", "--tunnel", "docs.example").fails().says("rule: public-only", "--service docs.example:80=")
		}
		for _, address := range []string{privateAddress, ownAddress} {
			u.inside("curl -fsS http://"+address, "--net", address).fails().says("not a public address", "--service "+address)
		}
		u.inside("curl -fsS http://" + public).fails().says("--net " + public)
		u.inside("curl -fsS http://"+public, "--net", "public.example").fails().says("--net " + public)
		for _, server := range servers {
			server.requireUntouched()
		}
		u.inside("curl -fsS http://"+public, "--net", public).ok().prints("page\n")

		// The address is checked at each dial, and not once for the grant.
		w.point("docs.example", public)
		moved := mockHTTP(t, public+":8000", http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
			w.point("docs.example", privateAddress)
			reply.Header().Set("Connection", "close")
		}))
		private := mockHTTP(t, privateAddress+":8000", replyWith("private\n"))
		u.inside(strings.Repeat("curl -fsS http://docs.example:8000/; ", 2), "--net", "docs.example:8000").fails().says("is at " + privateAddress)
		moved.requireHeard("GET docs.example:8000/")
		private.requireUntouched()
		u.inside("curl -fsS http://docs.example/", "--service", "docs.example:80=docs.example:8000").ok().prints("private\n")
	})
}

func TestOneHostsGrantReachesNoOtherOnTheSameServer(t *testing.T) {
	onAnInternet(t, func(_ *testing.T, w *internet) {
		u := w.newUser()
		secure, plain := w.site("docs.example", replyWith("page\n")), mockHTTP(w.t, w.host("docs.example")+":80", replyWith("page\n"))
		w.point("other.example", w.host("docs.example"))
		const otherName = "--connect-to other.example:443:docs.example:443 https://other.example/"
		for _, how := range []string{
			"-H 'Host: other.example' http://docs.example/",
			"--request-target http://other.example/ http://docs.example/",
			"--http1.1 -H 'Host: other.example' https://docs.example/",
			"--http2 -H 'Host: other.example' https://docs.example/",
			"-H 'Host: docs.example' " + otherName,
		} {
			u.inside("curl -fsSk "+how, "--send", "docs.example").fails().says("rule: same-name", "other.example")
		}
		u.inside("curl -fsSk "+otherName, "--tunnel", "docs.example").fails().says("rule: same-name")
		secure.requireUntouched()
		plain.requireUntouched()
	})
}

func TestOnlyATunnelShowsTheServersOwnCertificate(t *testing.T) {
	onAnInternet(t, func(_ *testing.T, w *internet) {
		u := w.newUser()
		w.site("docs.example", replyWith("page\n"))
		u.write("pinned.crt", u.read(w.ca.file))
		const pinned = getDocs + " --cacert pinned.crt --capath /nowhere"
		u.inside(pinned, "--send", "docs.example").exits(60)
		u.inside(pinned, "--tunnel", "docs.example").ok().prints("page\n")
		u.inside(getDocs, "--tunnel", "docs.example").ok().prints("page\n")
	})
}

// trickle sends a line, and a second one only after it has received from more.
func trickle(more <-chan struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "first")
		w.(http.Flusher).Flush()
		select {
		case <-more:
			fmt.Fprintln(w, "second")
		case <-r.Context().Done():
		}
	}
}

func TestBodiesStreamBothWaysInEachVersionOfHTTP(t *testing.T) {
	onAnInternet(t, func(t *testing.T, w *internet) {
		u := w.newUser()
		more := make(chan struct{}, 1)
		server := w.site("docs.example", trickle(more))
		for i, version := range []string{"1.1", "2"} {
			cmd := u.command(binary, "run", "--send", "docs.example", "--", "curl", "-NfsS", "--http"+version, "-T", "-", "-w", "%{http_version}", "https://docs.example/")
			input, err := cmd.StdinPipe()
			must(t, err)
			curl := u.start(cmd)
			// curl sends only what fills its buffer.
			sent := strings.Repeat("a line to upload\n", 20000)
			fmt.Fprint(input, sent)
			eventually(t, "the start of the body arrives", func() bool { return len(server.heard()) > i && server.heard()[i].body.String() != "" })
			input.Close()
			curl.await("first\n")
			more <- struct{}{}
			curl.wait().ok().prints("first\nsecond\n" + version)
			if got := server.heard()[i]; got.body.String() != sent || version == "2" && got.proto != "HTTP/2.0" {
				t.Errorf("the server got %d of %d bytes, by %s", len(got.body.String()), len(sent), got.proto)
			}
		}
	})
}

// webSocketClient sends the text "ping", and prints the answer.
const webSocketClient = `
https.get("https://chat.example/", {headers: {
	Connection: "Upgrade", Upgrade: "websocket", Origin: "https://chat.example",
	"Sec-WebSocket-Version": 13, "Sec-WebSocket-Key": "bWFkZS11cC1ub25jZS0xNg==",
}}).on("response", reply => { console.log(reply.statusCode); process.exit(1) }).on("upgrade", (_, socket) => {
	socket.write(Buffer.from([0x81, 0x84, 1, 1, 1, 1, ...Buffer.from("ping").map(byte => byte ^ 1)]))
	socket.on("data", frame => { console.log(frame.subarray(2).toString()); process.exit() })
})`

func TestAWebSocketPassesUnderSend(t *testing.T) {
	onAnInternet(t, func(t *testing.T, w *internet) {
		testenv.Program(t, "node", "nodejs")
		u := w.newUser()
		server := w.site("chat.example", websocket.Handler(func(conn *websocket.Conn) { echoBytes(conn) }))
		u.koloni("run", "--net", "chat.example", "--", "node", "-e", webSocketClient).fails().prints("403\n").says("--send chat.example")
		server.requireUntouched()
		u.koloni("run", "--send", "chat.example", "--", "node", "-e", webSocketClient).ok().prints("ping\n")
	})
}

func TestKoloniGoesThroughThePersonsProxy(t *testing.T) {
	onAnInternet(t, func(t *testing.T, w *internet) {
		u := w.newUser()
		// Only the proxy knows where this host is.
		hidden := w.ca.mockHTTPS(anyPort, replyWith("proxied\n"))
		w.site("direct.example", replyWith("direct\n"))
		w.point("intranet.example", privateAddress)
		var asked transcript
		proxy := mockTCP(t, privateAddress+":3128", func(conn net.Conn) {
			r, err := http.ReadRequest(bufio.NewReader(conn))
			if err != nil {
				return
			}
			fmt.Fprintln(&asked, r.Method, r.RequestURI)
			if r.Header.Get("Proxy-Authorization") != "Basic bWU6bWFkZS11cC13b3Jk" {
				fmt.Fprint(conn, "HTTP/1.1 407 Log in\r\n\r\n")
			} else if r.Method != http.MethodConnect {
				fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nplain\n")
			} else if server, err := net.Dial("tcp", hidden.address); err == nil {
				fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
				go func() { _, _ = io.Copy(conn, server) }()
				_, _ = io.Copy(server, conn)
				server.Close()
			}
		})
		address := "http://me:made-up-word@" + proxy.address
		u.env = append(u.env, "HTTPS_PROXY="+address, "HTTP_PROXY="+address, "NO_PROXY=direct.example")

		u.inside(getDocs+" http://docs.example/ https://direct.example/ && env", "--net", "docs.example,direct.example").ok().shows("proxied\nplain\ndirect\n").lacks(proxy.address)
		u.inside(getDocs).fails()
		u.inside("curl -fsS https://intranet.example/", "--net", "intranet.example").fails().says("rule: public-only")
		if got := asked.String(); got != "CONNECT docs.example:443\nGET http://docs.example/\n" {
			t.Errorf("the proxy was asked for %q", got)
		}
		u.configure(w.ca.setting() + `proxy = "http://me:wrong-word@` + proxy.address + `"`)
		u.inside(getDocs, "--net", "docs.example").fails().says("your proxy "+proxy.address, "407").lacks("wrong-word")
	})
}

func TestRunsThroughOneControllerShareNoGrants(t *testing.T) {
	onAnInternet(t, func(t *testing.T, w *internet) {
		u := w.newUser()
		u.up()
		names := []string{"one", "two"}
		var runs []*process
		for i, name := range names {
			w.site(name+".example", replyWith(name+"\n"))
			service := mockHTTP(t, anyPort, replyWith(name+"'s service\n"))
			// Each tries all while the other is still running.
			line := fmt.Sprintf(`meet() { touch $1.%s; until [ -e $1.%s ]; do sleep 0.01; done; }
				meet before; curl -fs https://{one,two}.example/ http://localhost:800{0,1}/; meet after`, name, names[1-i])
			runs = append(runs, u.start(u.command(binary, "run", "--net", name+".example", "--service", service.as(fmt.Sprint("localhost:", 8000+i)), "--", "bash", "-c", line)))
		}
		for i, name := range names {
			runs[i].wait().ok().prints(name + "\n" + name + "'s service\n").says("--net " + names[1-i] + ".example").lacks("--net " + name + ".example")
		}
	})
}
