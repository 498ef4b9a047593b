package keeper

// threadStorage is empty, as arm64 keeps the goroutine's address in a register.
func threadStorage() span { return span{} }
