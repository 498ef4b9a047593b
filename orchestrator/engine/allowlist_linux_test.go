package engine

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"runtime"
	"testing"

	"github.com/containerd/containerd/v2/contrib/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
)

var saveAllowList = flag.Bool("save-allow-list", false, "write allowlist.json")

func TestTheSavedAllowListIsContainerds(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("it is saved on amd64")
	}
	want, err := json.Marshal(seccomp.DefaultProfile(&specs.Spec{Process: &specs.Process{Capabilities: &specs.LinuxCapabilities{}}}))
	if want = append(want, '\n'); err == nil && *saveAllowList {
		err = os.WriteFile("allowlist.json", want, 0o644)
	} else if !bytes.Equal(savedAllowList, want) {
		t.Error("allowlist.json is out of date; run this test with -save-allow-list")
	}
	if err != nil {
		t.Fatal(err)
	}
}
