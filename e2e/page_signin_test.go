package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
)

func pageSignsIn(chromium context.Context, t *testing.T) {
	c := newUser(t).up()
	waiting := c.agentAt(wire.LevelAsk).asks("level", wire.WriteFile{Path: "private"})
	link := c.pageLink(waiting.card.ID)
	p := c.newPage(chromium)
	p.visit(c.url)
	p.see("[data-connection=signed-out] main", "koloni open")
	p.visit("about:blank")
	p.visit(link)
	p.seeCard(waiting.card, "private")
	for _, entry := range pageRun(p, chromedp.NavigationEntries()).Entries {
		if strings.Contains(entry.URL, "code=") {
			t.Errorf("the browser's history has %s", entry.URL)
		}
	}
	p.require("location.hash == %s", "#/cards/"+waiting.card.ID)
	key := p.sentKeys()[0]
	p.require("!JSON.stringify([localStorage, sessionStorage, document.documentElement.outerHTML]).includes(%s)", key)

	// Another server on this machine can neither frame the page nor learn anything from the browser.
	neighbour := mockHTTP(t, anyPort, replyWith(`<!doctype html><iframe src="`+c.url+`"></iframe>`))
	p.visit("http://" + neighbour.address)
	eventually(t, "the frame is refused", func() bool { return strings.Contains(fmt.Sprint(p.unexcused()), "403 (Forbidden) "+c.url) })
	p.excuse("403 (Forbidden) "+c.url, neighbour.address)
	neighbour.requireLastHeader("Cookie", "")

	p.visit(c.url + "/#/settings")
	must(t, errorOf(client.New(c.url, key).Status(t.Context())))
	p.excuse("status of 401")
	p.confirm("[data-action=sign-out]", "this browser")
	p.see("[data-connection=signed-out]")
	requireStatus(t, errorOf(client.New(c.url, key).Status(t.Context())), http.StatusUnauthorized)
	p.visit("about:blank")
	p.visit(link)
	p.see("[data-connection=signed-out] main", "That link did not sign you in")
}

// pageReservePort returns a port that no other test can be given, even while nothing listens on it.
func pageReservePort(t *testing.T) string {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	must(t, err)
	t.Cleanup(func() { syscall.Close(socket) })
	must(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	must(t, syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	address, err := syscall.Getsockname(socket)
	must(t, err)
	return strconv.Itoa(address.(*syscall.SockaddrInet4).Port)
}

func pageOutlastsItsController(chromium context.Context, t *testing.T) {
	u, port := newUser(t), pageReservePort(t)
	c := u.upOn(port)
	p := c.openPage(chromium)
	// This test alone has the real clock, and the page must not be loaded again.
	p.require("delete performance.now && (window.stayed = true)")
	lost := c.agentAt(wire.LevelAsk).asks("level", wire.WriteFile{Path: "before"})
	p.seeCard(lost.card)
	key := p.sentKeys()[0]

	p.excuse("net::ERR_", "/v1/page/keys")
	c.signal(syscall.SIGKILL)
	c.wait()
	p.see("[data-connection=lost] .banner", "not answering")

	// Another program takes the port, and plays along.
	routes := http.NewServeMux()
	routes.Handle("/v1/page/challenges", replyWith(`{"challenge": "made-up"}`))
	routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	impostor, listener := listenAsMock(t, "127.0.0.1:"+port)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: impostor.recording(routes)}}
	server.Start()
	eventually(t, "the page tries to sign in", func() bool { return strings.Contains(impostor.received(), "signature") })
	p.settle()
	p.click("[data-answer=allow]")
	p.see(".answers", "The answer was not taken")
	server.Close()
	for _, call := range impostor.heard() {
		if heard := fmt.Sprint(call.line, call.header, call.body.String()); !strings.Contains(call.line, "/v1/page/") || strings.Contains(heard, key) {
			t.Errorf("it heard %s", heard)
		}
	}

	c = u.upOn(port)
	p.see("[data-connection=live] [data-empty]", "No card is waiting")
	p.answer(c.agentAt(wire.LevelAsk).asks("level", wire.WriteFile{Path: "after"}), wire.AnswerAllow).ok()
	u.sh("ls").prints("README\nafter\n")
	p.require("window.stayed")
}
