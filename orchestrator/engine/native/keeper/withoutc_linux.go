//go:build !cgo

package keeper

const linksC = false
