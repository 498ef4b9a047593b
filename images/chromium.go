package images

import (
	"encoding/json"
	"maps"
)

const (
	// Debian's launcher reads each file in this one's folder, and fails if there is none.
	chromiumFlagsFile = "etc/chromium.d/koloni"
	chromiumPolicies  = "etc/chromium/policies/managed"
	chromiumTrustName = "chromium.json"
)

// Chromium's own sandbox needs new namespaces, which no container gets. Its log would fill the output with
// complaints about D-Bus. No policy stops one request for updates, so that goes to a port that it never connects to.
const chromiumFlags = `export CHROMIUM_FLAGS="$CHROMIUM_FLAGS --no-sandbox --no-first-run --log-level=3 --disable-component-update --component-updater=url-source=https://localhost:1"
`

// chromiumQuiet keeps it from asking for hosts of its own, each of which would raise a card.
const chromiumQuiet = `{
	"BrowserNetworkTimeQueriesEnabled": false,
	"BrowserSignin": 0,
	"ComponentUpdatesEnabled": false,
	"DefaultSearchProviderEnabled": false,
	"DnsOverHttpsMode": "off",
	"DNSInterceptionChecksEnabled": false,
	"MetricsReportingEnabled": false,
	"NetworkPredictionOptions": 2,
	"AutofillAddressEnabled": false,
	"AutofillCreditCardEnabled": false,
	"PasswordManagerEnabled": false,
	"PasswordLeakDetectionEnabled": false,
	"SafeBrowsingProtectionLevel": 0,
	"SpellcheckEnabled": false,
	"SyncDisabled": true,
	"TranslateEnabled": false
}
`

// chromiumTrust is the policy that adds certificates to its roots. It reads no variable or bundle for that.
func chromiumTrust(certificates [][]byte) []byte {
	policy, _ := json.Marshal(map[string][][]byte{"CACertificates": certificates}) // bytes become base64, as it wants them
	return policy
}

// withChromiumLinks adds links to that policy. With the network off they lead nowhere, and are passed over.
func withChromiumLinks(links map[string]string) map[string]string {
	links = maps.Clone(links)
	links[chromiumPolicies+"/trust.json"] = systemTrustFolder + "/" + chromiumTrustName
	links[chromiumPolicies+"/spare-trust.json"] = spareTrustFolder + "/" + chromiumTrustName
	return links
}
