package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/images/oci"
	"github.com/koloni-dev/koloni/orchestrator"
)

func newImagesCommand() *cobra.Command {
	cmd := listingImages(&cobra.Command{
		Use:   "images pull|import|build|list|rm",
		Short: "Get, list and remove the images that commands can run in",
		Long: `Commands run in this machine's own programs, unless --image or the settings name
an image. koloni keeps its images itself, for every engine, without root.`,
		Example: `  koloni images pull python:3.13
  koloni run --image python:3.13 -- python3 --version
  koloni images rm python:3.13`,
	})
	cmd.AddCommand(newPullCommand(), newImportCommand(), newBuildCommand(), newRemoveImageCommand(), listingImages(&cobra.Command{
		Use:     "list",
		Short:   "List the images",
		Long:    "List the images on this machine. Layers that they share take room only once.",
		Example: "  koloni images list",
	}))
	return cmd
}

func listingImages(cmd *cobra.Command) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = atMost(0), cobra.NoFileCompletions
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return with(openBackend, func(b backend) error {
			images, err := b.Images(cmd.Context())
			if err != nil {
				return err
			}
			return printList(images, *asJSON, "there are no images. Get one with: koloni images pull NAME", func() error {
				t := newTable("NAME", "DIGEST", "SIZE", "BUILT")
				for _, image := range images {
					built := "-"
					if !image.CreatedAt.IsZero() {
						built = clock(image.CreatedAt)
					}
					t.row(cmp.Or(strings.Join(image.Names, ", "), "-"), oci.Short(image.Digest), diskSize(image.SizeBytes), built)
				}
				return t.Flush()
			})
		})
	}
	return cmd
}

func diskSize(bytes int64) string { return units.HumanSizeWithPrecision(float64(bytes), 3) }

func newPullCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pull NAME[:TAG]|NAME@DIGEST",
		Short: "Get an image from a registry",
		Long: `Get the image for this machine from a registry, with the logins of docker login
or podman login, and print its digest. Workspaces keep the digest that they have.`,
		Example:           "  koloni images pull node:24\n  koloni images pull registry.example.com/team/dev:2",
		Args:              atMost(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ref, err := needArgument(cmd, args, "an image's name, such as alpine:3")
		if err != nil {
			return err
		}
		return addImage(cmd.Context(), ref, *asJSON, func(ctx context.Context, o *orchestrator.Orchestrator) (wire.Image, error) {
			bar := newProgressBar()
			defer bar.clear()
			return o.PullImage(ctx, wire.ImagePull{Ref: ref}, bar.show)
		})
	}
	return cmd
}

func newImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE NAME[:TAG]",
		Short: "Read an image from a file",
		Long: `Read an image from a tar of a root filesystem, a file from docker save, or an OCI
layout as a folder or a tar, and print its digest. A tar may be compressed with
gzip or zstd. The FILE - is standard input.`,
		Example: "  koloni images import rootfs.tar.gz base\n  docker save app:dev | koloni images import - app:dev",
		Args:    atMost(2),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) < 2 || args[0] == "" {
			return usageError(cmd, "import needs a file, and a name for the image")
		}
		if args[0] == "-" {
			args[0] = "/dev/stdin"
		}
		path, err := filepath.Abs(args[0])
		if err != nil {
			return err
		}
		return addImage(cmd.Context(), args[1], *asJSON, func(ctx context.Context, o *orchestrator.Orchestrator) (wire.Image, error) {
			return o.ImportImage(ctx, wire.ImageImport{Path: path, Name: args[1]})
		})
	}
	return cmd
}

// addImage works in this process even beside a controller, which has neither its streams nor its logins.
func addImage(ctx context.Context, name string, asJSON bool, add func(context.Context, *orchestrator.Orchestrator) (wire.Image, error)) error {
	// The first signal leaves time to clear up, and a second does not.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	return with(openLocal, func(b backend) error {
		image, err := add(ctx, b.own)
		switch {
		case err != nil && ctx.Err() != nil:
			return errors.New("interrupted; the layers that are whole are kept for the next try, or until koloni gc")
		case err != nil:
			return err
		case asJSON:
			return printJSON(image)
		}
		say("%s is ready (%s). Use it with: koloni run --image %[1]s -- PROGRAM", name, diskSize(image.SizeBytes))
		_, err = fmt.Println(image.Digest)
		return err
	})
}

func newRemoveImageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rm NAME|DIGEST",
		Short: "Remove an image",
		Long: `Take a name from an image. With its last name, or by its digest, the image goes,
and so do the layers that no other has. One that a workspace is pinned to stays.`,
		Example:           "  koloni images rm node:22",
		Args:              atMost(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ref, err := needArgument(cmd, args, "a name or a digest that koloni images list shows")
		if err != nil {
			return err
		}
		image, err := ask(cmd.Context(), backend.RemoveImage, ref)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(image)
		}
		say("removed %s", ref)
		return nil
	}
	return cmd
}
