// Package browser starts a headless Chromium for the tests and the benchmark.
package browser

import (
	"context"
	"fmt"
	"os"

	"github.com/chromedp/chromedp"
)

// Program is looked for on PATH. Debian's package has the same name.
const Program = "chromium"

// Start starts one that keeps all its files in home, and can reach only 127.0.0.1.
// The context is that of its first tab.
func Start(program, home string) (tab context.Context, stop func(), err error) {
	// The defaults turn background networking off. chromedp adds --no-sandbox for root, and for nobody else.
	allocator, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.WindowSize(1280, 900), chromedp.DisableGPU,
		chromedp.NoInheritEnv, chromedp.Env("HOME="+home, "PATH="+os.Getenv("PATH"), "LANG=C.UTF-8"),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("disable-component-update", true),
		// Each window would load pages for a toolbar that nobody sees, and keep a process in reserve.
		chromedp.Flag("disable-features", "Translate,InitialWebUI,WebUIReloadButton,WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess"),
	)...)
	tab, _ = chromedp.NewContext(allocator) // It ends with the allocator.
	if err := chromedp.Do(tab); err != nil {
		stop()
		return nil, nil, fmt.Errorf("starting %s: %w", program, err)
	}
	return tab, stop, nil
}
