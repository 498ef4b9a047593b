package metrics

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/koloni-dev/koloni/internal/hostos"
)

// processFamilies have the names that Prometheus's client libraries give them.
// A figure that this system does not tell is left out.
func processFamilies(started time.Time) []*dto.MetricFamily {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	families := []*dto.MetricFamily{
		gauge("go_goroutines", "Goroutines that exist.", runtime.NumGoroutine()),
		gauge("go_memstats_heap_alloc_bytes", "Bytes of the heap that are in use.", memory.HeapAlloc),
		gauge("process_start_time_seconds", "When the controller started, in seconds since 1970.", started.Unix()),
	}
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) == nil {
		families = append(families, counter("process_cpu_seconds_total", "The controller's processor time, without its commands'.", time.Duration(usage.Utime.Nano()+usage.Stime.Nano()).Seconds()))
	}
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) == nil {
		families = append(families, gauge("process_max_fds", "The limit on open descriptors.", limit.Cur))
	}
	if open, err := os.ReadDir(hostos.Descriptors); err == nil {
		families = append(families, gauge("process_open_fds", "Open descriptors.", len(open)))
	}
	var all, resident int
	pages, _ := os.ReadFile("/proc/self/statm")
	if _, err := fmt.Sscan(string(pages), &all, &resident); err == nil {
		families = append(families, gauge("process_resident_memory_bytes", "Resident memory.", resident*os.Getpagesize()))
	}
	return families
}
