package link

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/hostos"
)

// A message is four bytes of length, and then JSON, after a signature if there is a key.
const lengthBytes = 4

// Sign has all later messages signed and checked, once both ends have called it.
// Under gVisor a command can open its init's standard streams through /proc, but
// not its memory. So it can break the link, and cannot speak for the init.
func (c *Conn) Sign(key []byte) { c.key = key }

func (c *Conn) signature(text []byte) []byte {
	if c.key == nil {
		return nil
	}
	mac := hmac.New(sha256.New, c.key)
	mac.Write(text)
	return mac.Sum(nil)
}

// Send writes one message. Any goroutine may call it.
func (c *Conn) Send(message any) error {
	text, err := json.Marshal(message)
	if err != nil {
		return err
	}
	signature := c.signature(text)
	_, err = c.Write(slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(signature)+len(text))), signature, text))
	return err
}

// Receive reads one message of at most maxBytes, and nothing beyond it. After a deadline it can be called again.
func (c *Conn) Receive(message any, maxBytes int) error {
	if err := c.fill(lengthBytes); err != nil {
		return err
	}
	size := int64(binary.BigEndian.Uint32(c.message))
	if size > int64(maxBytes) {
		return fmt.Errorf("a message of %d bytes is past the limit of %d", size, maxBytes)
	}
	if err := c.fill(lengthBytes + int(size)); err != nil {
		return err
	}
	text := c.message[lengthBytes:]
	c.message = nil
	if c.key != nil {
		if len(text) < sha256.Size || !hmac.Equal(text[:sha256.Size], c.signature(text[sha256.Size:])) {
			return errors.New("a message is forged")
		}
		text = text[sha256.Size:]
	}
	return json.Unmarshal(text, message)
}

func (c *Conn) fill(size int) error {
	for have := len(c.message); have < size; have = len(c.message) {
		c.message = slices.Grow(c.message, size-have)
		n, err := c.Read(c.message[have:size])
		if c.message = c.message[:have+n]; err != nil {
			return err
		}
	}
	return nil
}

// A Failure is an error of the guest's, with what callers test for.
type Failure struct {
	Text        string
	Errno       syscall.Errno
	Class       fault.Class
	Unsupported bool
}

// FailureOf returns nil for nil.
func FailureOf(err error) *Failure {
	if err == nil {
		return nil
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	return &Failure{Text: err.Error(), Errno: errno, Class: fault.ClassOf(err), Unsupported: errors.Is(err, errors.ErrUnsupported)}
}

func (f *Failure) Error() string { return f.Text }

func (f *Failure) Unwrap() (causes []error) {
	if f.Errno != 0 {
		causes = append(causes, hostos.ErrnoFromLinux(f.Errno))
	}
	if f.Class != "" {
		causes = append(causes, f.Class)
	}
	if f.Unsupported {
		causes = append(causes, errors.ErrUnsupported)
	}
	return causes
}
