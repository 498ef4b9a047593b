package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/ci"
	"github.com/koloni-dev/koloni/ci/report"
)

// digestFlags name the files that tell a pipeline's pages of one task, or of a whole batch.
type digestFlags struct{ summary, sarif string }

func (f *digestFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.summary, "summary", "", "append a Markdown summary to `FILE`, such as $GITHUB_STEP_SUMMARY")
	cmd.Flags().StringVar(&f.sarif, "sarif", "", "write the gate's findings to `FILE`, as SARIF")
}

func (f *digestFlags) write(project string, reports iter.Seq[wire.TaskReport]) error {
	err := ci.Export(project, f.sarif, func(w io.Writer) error { return report.SARIF(w, currentVersion(), reports) })
	if f.summary == "" {
		return err
	}
	if failure := appendSummary(project, f.summary, reports); failure != nil {
		err = errors.Join(err, fmt.Errorf("cannot write --summary: %w", failure))
	}
	return err
}

// appendSummary keeps the whole file within GitHub's limit.
func appendSummary(project, path string, reports iter.Seq[wire.TaskReport]) error {
	if err := ci.CheckNoLinks(project, path); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil {
		err = report.Markdown(file, report.MaxSummaryBytes-int(info.Size()), reports)
	}
	return cmp.Or(err, file.Close())
}
