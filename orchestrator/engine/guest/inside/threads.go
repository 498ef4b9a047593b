package inside

// Threads is the most that an init has.
const Threads = workers + 4 // the first, the runtime's monitor, the one that it clones from, and one to spare

// workers is more than the goroutines that can be in a system call at one time.
const workers = 12
