package report

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"iter"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/visible"
)

// maxResults is how many results of a run GitHub's code scanning keeps. So many also stay under its 10 MB, gzipped.
const maxResults = 5000

// noFile is the place of a finding that has no path, such as a secret in a commit's message. GitHub refuses a result with none.
const noFile = ".git"

type sarifLog struct {
	Schema  string     `json:"$schema"`
	Version string     `json:"version"`
	Runs    []sarifRun `json:"runs"`
}

type sarifRun struct {
	Tool struct {
		Driver struct {
			Name    string      `json:"name"`
			Version string      `json:"version"`
			Rules   []sarifRule `json:"rules"`
		} `json:"driver"`
	} `json:"tool"`
	Results    []sarifResult `json:"results"`
	Properties struct {
		LeftOut int `json:"resultsLeftOut"`
	} `json:"properties,omitzero"`
}

type sarifRule struct {
	ID               string    `json:"id"`
	ShortDescription sarifText `json:"shortDescription"`
	FullDescription  sarifText `json:"fullDescription"`
	Help             sarifText `json:"help"`
}

type sarifText struct {
	Text string `json:"text"`
}

type sarifResult struct {
	RuleID       string           `json:"ruleId"`
	RuleIndex    int              `json:"ruleIndex"`
	Level        string           `json:"level"`
	Message      sarifText        `json:"message"`
	Locations    [1]sarifLocation `json:"locations"`
	Fingerprints struct {
		// GitHub reads no other kind.
		Primary string `json:"primaryLocationLineHash"`
	} `json:"partialFingerprints"`
}

type sarifLocation struct {
	Physical struct {
		Artifact struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Region struct {
			StartLine int `json:"startLine"`
		} `json:"region"`
	} `json:"physicalLocation"`
}

// SARIF writes the gate's findings as SARIF 2.1.0. A finding that several tasks share is there once.
func SARIF(w io.Writer, version string, reports iter.Seq[wire.TaskReport]) error {
	run := sarifRun{Results: []sarifResult{}}
	driver := &run.Tool.Driver
	driver.Name, driver.Version, driver.Rules = "koloni", version, []sarifRule{}
	seen := map[string]bool{}
	for r := range reports {
		for _, finding := range r.Findings {
			result := newResult(r.Name, finding)
			if seen[result.Fingerprints.Primary] {
				continue
			} else if len(run.Results) == maxResults {
				run.Properties.LeftOut++
				continue
			}
			seen[result.Fingerprints.Primary] = true
			if result.RuleIndex = slices.IndexFunc(driver.Rules, func(rule sarifRule) bool { return rule.ID == result.RuleID }); result.RuleIndex < 0 {
				result.RuleIndex = len(driver.Rules)
				driver.Rules = append(driver.Rules, newRule(result.RuleID))
			}
			run.Results = append(run.Results, result)
		}
	}
	return JSON(w, sarifLog{"https://json.schemastore.org/sarif-2.1.0.json", "2.1.0", []sarifRun{run}})
}

func newRule(id string) sarifRule {
	return sarifRule{
		ID:               id,
		ShortDescription: messageText("koloni's gate: " + id),
		FullDescription:  messageText("An agent's work did not come through koloni's gate, by its rule " + id + "."),
		Help:             messageText("The work was not kept. The task's transcript shows what it did, and so does its patch if no secret was in it."),
	}
}

func newResult(task string, finding wire.Finding) sarifResult {
	result := sarifResult{
		RuleID:  cmp.Or(brief(finding.Rule), "unknown"),
		Level:   "error",
		Message: messageText(fmt.Sprintf("Task %s%s: %s", brief(task), in(finding.Path), brief(finding.Why))),
	}
	if finding.Severity == wire.SeverityAsk {
		result.Level = "warning"
	}
	where := &result.Locations[0].Physical
	where.Artifact.URI, where.Region.StartLine = relativeURI(finding.Path), lineOf(finding)
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", finding.Rule, finding.Path, finding.ID))
	result.Fingerprints.Primary = fmt.Sprintf("%x:1", sum[:8])
	return result
}

// lineOf is 1 for a finding about a whole file.
func lineOf(finding wire.Finding) int {
	number, has := strings.CutPrefix(finding.Matched, finding.Path+":")
	if line, err := strconv.ParseInt(number, 10, 32); has && err == nil && line > 0 {
		return int(line)
	}
	return 1
}

// relativeURI escapes all that could make a scheme, a host, a query or a way out of the repository.
func relativeURI(path string) string {
	var segments []string
	for segment := range strings.SplitSeq(visible.Clip(path, 1000), "/") {
		if segment != "" && segment != "." && segment != ".." {
			segments = append(segments, strings.ReplaceAll(url.PathEscape(segment), ":", "%3A"))
		}
	}
	return cmp.Or(strings.Join(segments, "/"), noFile)
}

// messageText escapes SARIF's placeholders, such as {0}, and its links, such as [text](address).
func messageText(text string) sarifText {
	var out strings.Builder
	for _, r := range text {
		switch r {
		case '{', '}':
			out.WriteRune(r)
		case '[', ']', '\\':
			out.WriteByte('\\')
		}
		out.WriteRune(r)
	}
	return sarifText{out.String()}
}
