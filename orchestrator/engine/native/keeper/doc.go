// Package keeper is the side of the native engine that holds namespaces.
//
// Three kinds of process take part, each a child of the one before:
//
//   - The keeper is koloni's binary started again, once for each workspace. It
//     owns the workspace's user and network namespaces, and is process 1 of a
//     PID namespace around all the rest, so nothing outlives it. It exits when
//     its socket to the engine closes.
//   - A zygote holds one finished mount tree, and clones a container for each
//     request.
//   - An init is process 1 of one container. It gives up every privilege, waits
//     for a Job, runs it, and says how it ended once no other process is left.
//
// Zygotes and inits are raw clones, which saves starting Go for each command.
// They have no runtime, so their code must not allocate, grow the stack or
// write a pointer. All of it is in the *_raw_linux.go files.
//
// The package takes over the keeper in an init function, before the packages
// that the rest of koloni needs have started. Keep its imports few.
package keeper
