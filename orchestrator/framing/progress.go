package framing

import (
	"math/bits"
	"sync"
)

// The words of a mark, folded. Either lead, or "end" alone, can take the place of the name.
const (
	name    = "koioni"
	keyword = name + "untrusteddata"
	letters = keyword + "endof" + "begin"
)

// Bit n of a set stands for letters[n].
const (
	keywordBits uint32 = 1<<len(keyword) - 1
	wholeMark   uint32 = 1 << (len(keyword) - 1)
	leadStarts  uint32 = 1<<len(keyword) | 1<<len(keyword+"endof")
	leadEnds    uint32 = 1<<(len(keyword+"end")-1) | 1<<(len(keyword+"endof")-1) | 1<<(len(letters)-1)
)

var placesOf = sync.OnceValue(func() *[256]uint32 {
	var places [256]uint32
	for n := range len(letters) {
		places[letters[n]] |= 1 << n
	}
	return &places
})

// A way to have read some letters is where they started, less the cost of
// its slips. So the greater of two has fewer slips, or else is the shorter.
type way int64

// A slip is a letter that is wrong, or one too many. No table has all that looks
// like a Latin letter, so a mark may have four from beyond ASCII. From ASCII it may have one.
const (
	noSlip      way = 0
	foreignSlip way = 1 << 40
	asciiSlip       = 3 * foreignSlip
	// leadCost holds common words to a closer spelling than the name.
	leadCost = 2 * foreignSlip
	worstWay = -4 * foreignSlip
)

func (w way) start() int { return int(w & (foreignSlip - 1)) }

// progress says which beginnings of a mark have just been read: bit n of live
// is for one that ends with letters[n], and ways[n] is the best way there.
type progress struct {
	live uint32
	ways [len(letters)]way
}

func (p *progress) add(n int, w way) {
	if w >= worstWay && (p.live&(1<<n) == 0 || w > p.ways[n]) {
		p.live, p.ways[n] = p.live|1<<n, w
	}
}

func (p *progress) join(other *progress) {
	for set := other.live; set != 0; set &= set - 1 {
		n := bits.TrailingZeros32(set)
		p.add(n, other.ways[n])
	}
}

// advance reads a letter, which where it does not fit may be that slip.
func (p *progress) advance(letter byte, at int, slip way, startsWord bool) {
	fits, before := placesOf()[letter], p.live
	// From the last to the first, so that no way is overwritten before it is read.
	for p.live = 0; before != 0; {
		n := bits.Len32(before) - 1
		w, next := p.ways[n], uint32(2)<<n
		switch before &^= 1 << n; {
		case fits&next&^leadStarts != 0:
			p.add(n+1, w)
		case slip != noSlip && next&keywordBits != 0:
			if next != wholeMark || slip == foreignSlip { // or the next word would lose its start
				p.add(n+1, w-slip)
			}
			p.add(n, w-slip)
		}
	}
	if fits&1 != 0 {
		p.add(0, way(at))
	} else if slip == foreignSlip {
		p.add(0, way(at)-slip)
	}
	if startsWord && fits&leadStarts != 0 {
		p.add(bits.TrailingZeros32(fits&leadStarts), way(at)-leadCost)
	}
	for set := p.live & leadEnds; set != 0; set &= set - 1 {
		p.add(len(name)-1, p.ways[bits.TrailingZeros32(set)])
	}
}
