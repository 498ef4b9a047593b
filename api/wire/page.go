package wire

import "time"

// CardLink is where a card is on the page of the controller at url.
func CardLink(url, id string) string { return url + "/#/cards/" + id }

// WorkspaceLink is where a workspace is on that page.
func WorkspaceLink(url, id string) string { return url + "/#/workspaces/" + id }

// AllPairings stands for every pairing, in place of an id.
const AllPairings = "all"

// PageCode lets one browser pair with the controller.
type PageCode struct {
	Code      string    `json:"code"`
	Link      string    `json:"link" doc:"The page, with the code. Add &to=/cards/ID to open it there."`
	ExpiresAt time.Time `json:"expires_at"`
}

// NewPairing trades a code for a pairing. Here and below, binary is base64url without padding.
type NewPairing struct {
	Code      string `json:"code" maxLength:"100"`
	PublicKey string `json:"public_key" maxLength:"200" doc:"A P-256 key, as SPKI."`
}

// Pairing is a browser that may sign in.
type Pairing struct {
	ID string `json:"id"`
}

// Challenge is what a browser signs to sign in. It works once, for a minute.
type Challenge struct {
	Challenge string `json:"challenge"`
}

// SignIn asks for a browser's key.
type SignIn struct {
	Pairing   string `json:"pairing" maxLength:"100"`
	Challenge string `json:"challenge" maxLength:"100"`
	Signature string `json:"signature" maxLength:"100" doc:"ECDSA with SHA-256, as r and s, of three lines: koloni page, the origin, and the challenge."`
}

// SignedText is what a SignIn's signature is of.
func SignedText(origin, challenge string) string { return "koloni page\n" + origin + "\n" + challenge }

// BrowserKey has the person's rights, until the controller stops or the pairing ends.
type BrowserKey struct {
	Key string `json:"key"`
}

// WorkspaceChange is what can be changed in a workspace.
type WorkspaceChange struct {
	Level Level `json:"level" enum:"ask,auto-edit,full-auto"`
}

// Place is one entry in the lists of paths that are guarded.
type Place struct {
	Kind    string `json:"kind" enum:"blocked,secret,steering,exempt"`
	Pattern string `json:"pattern" doc:"A path, a name or a pattern. Some built-in ones are in words."`
	Source  string `json:"source" enum:"built-in,settings,project"`
}
