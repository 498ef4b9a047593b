package e2e

import (
	"net/http"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
)

// browsedPage gets its text from a script, which asks a granted host and another.
const browsedPage = `<body><script>
for (const host of ["granted", "other"]) {
	fetch("https://" + host + ".example/").then(reply => reply.ok ? reply.text() : Promise.reject()).catch(() => "nothing")
		.then(text => document.body.append(host + " gave " + text + ". "))
}
</script>`

// One start of the browser does for all, since each costs seconds.
func TestAnAgentsBrowserReachesItsOwnServerAndGrantedHosts(t *testing.T) {
	testenv.Program(t, "chromium", "chromium")
	testenv.Program(t, "python3", "python3")
	onAnInternet(t, func(_ *testing.T, w *internet) {
		page := replyWith("a page")
		granted := w.site("granted.example", browsableByAll(page))
		other := w.site("other.example", browsableByAll(page))
		u := w.newUser()
		u.write("index.html", browsedPage)
		c := u.up()
		a := c.agentWith("--net", "granted.example")
		a.execute(wire.NewCommand{Command: "python3 -m http.server --bind 127.0.0.1 8000", Background: true})
		a.runUnseen("curl -s --retry 100 --retry-connrefused --retry-delay 1 localhost:8000").ok()

		const browse = "chromium --headless --virtual-time-budget=5000 --dump-dom http://localhost:8000"
		a.send(wire.NewCommand{Command: browse, TimeoutS: 4 * patience.Seconds()}).forHost("other.example").
			decide(wire.AnswerDeny).wait().ok().shows("granted gave a page.", "other gave nothing.").lacksGrant("other.example:443")
		granted.requireHeard("GET granted.example/")
		other.requireUntouched()
		c.requireCards(1)
	})
}

func browsableByAll(handler http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		handler.ServeHTTP(w, r)
	}
}
