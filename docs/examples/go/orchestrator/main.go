// Command orchestrator runs shell lines as one turn on a new branch: orchestrator PROJECT NAME LINE...
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
)

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: orchestrator PROJECT NAME LINE...")
	}
	koloni := client.New(os.Getenv("KOLONI_URL"), os.Getenv("KOLONI_KEY"))
	if err := work(context.Background(), koloni, wire.NewWorkspace{Project: os.Args[1], Name: os.Args[2]}, os.Args[3:]); err != nil {
		log.Fatal(err)
	}
}

func work(ctx context.Context, koloni *client.Client, wanted wire.NewWorkspace, lines []string) (err error) {
	workspace, err := koloni.CreateWorkspace(ctx, wanted)
	if err != nil {
		return err
	}
	turn, err := koloni.StartTurn(ctx, workspace.ID, wire.NewTurn{})
	if err != nil {
		return err
	}
	defer func() {
		_, ending := koloni.EndTurn(ctx, turn.ID)
		err = errors.Join(err, ending)
	}()

	agent := koloni.WithToken(turn.Token) // all that the agent gets
	for _, line := range lines {
		done, err := agent.Execute(ctx, wire.NewCommand{Command: line})
		if err != nil {
			return err
		}
		fmt.Printf("%s: %s\n%s%s", done.Status, line, done.Stdout, done.Stderr)
		if done.Reason != "" {
			fmt.Println(done.Reason)
		}
	}
	return nil
}
