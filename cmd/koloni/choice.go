package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/wire"
)

// A choice is a flag that takes one of a few names.
type choice[T ~string] struct {
	names []T
	take  func(T)
}

func (c choice[T]) Type() string   { return "string" }
func (c choice[T]) String() string { return "" }

func (c choice[T]) Set(name string) error {
	if !slices.Contains(c.names, T(name)) {
		return fmt.Errorf("use one of: %s", strings.Join(texts(c.names), ", "))
	}
	c.take(T(name))
	return nil
}

func choiceFlag[T ~string](cmd *cobra.Command, flag, usage string, names []T, take func(T)) {
	cmd.Flags().Var(choice[T]{names, take}, flag, usage+": "+strings.Join(texts(names), ", "))
	complete(cmd, flag, oneOf(texts(names)...))
}

func levelFlag(cmd *cobra.Command, level *wire.Level, usage string) {
	choiceFlag(cmd, "level", usage, wire.Levels, func(chosen wire.Level) { *level = chosen })
}

func texts[T ~string](names []T) (list []string) {
	for _, name := range names {
		list = append(list, string(name))
	}
	return list
}
