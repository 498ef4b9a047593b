//go:build cgo

package keeper

const linksC = true
