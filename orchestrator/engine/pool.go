package engine

import (
	"context"
	"sync"
	"sync/atomic"
)

// A Pool keeps containers of one Template ready, so that making one is off a
// command's path. Its containers share the Template's view of the files: when
// that is out of date, close the Pool and make another.
type Pool struct {
	template Template
	size     int

	mu      sync.Mutex
	ready   []Container
	filling bool
	closed  bool
}

// PoolCounts are those of all the Pools of a process.
type PoolCounts struct {
	Ready int64
	// Warm and Cold count the containers taken, by whether they were ready.
	Warm, Cold int64
}

var allReady, allWarm, allCold atomic.Int64

// CountPools takes no lock.
func CountPools() PoolCounts { return PoolCounts{allReady.Load(), allWarm.Load(), allCold.Load()} }

// NewPool takes over template. With a size of 0 it makes containers on demand.
func NewPool(template Template, size int) *Pool {
	return &Pool{template: template, size: size}
}

// Take returns a container that nobody else has had.
func (p *Pool) Take(ctx context.Context) (Container, error) {
	p.mu.Lock()
	if len(p.ready) == 0 {
		p.mu.Unlock()
		allCold.Add(1)
		return p.template.Create(ctx)
	}
	defer p.mu.Unlock()
	allWarm.Add(1)
	allReady.Add(-1)
	container := p.ready[0]
	p.ready = append(p.ready[:0], p.ready[1:]...)
	return container, nil
}

// Fill tops the pool up in the background. The caller picks the moment, so
// that the work does not delay a command or its reply.
func (p *Pool) Fill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.filling && p.wantsMore() {
		p.filling = true
		go p.fill()
	}
}

func (p *Pool) wantsMore() bool { return !p.closed && len(p.ready) < p.size }

func (p *Pool) fill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.wantsMore() {
		p.mu.Unlock()
		container, err := p.template.Create(context.Background())
		p.mu.Lock()
		if err != nil {
			break // Take meets the same error, and has someone to tell
		}
		if p.closed {
			container.Close()
			break
		}
		p.ready = append(p.ready, container)
		allReady.Add(1)
	}
	p.filling = false
}

// Close discards the Template and the containers that were not taken.
func (p *Pool) Close() error {
	p.mu.Lock()
	ready := p.ready
	p.ready, p.closed = nil, true
	allReady.Add(-int64(len(ready)))
	p.mu.Unlock()
	for _, container := range ready {
		container.Close()
	}
	return p.template.Close()
}
