package files

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/visible"
)

// cutNote ends a line that is longer than a whole result.
const cutNote = "… [cut: the line has %d bytes; read the rest with a command]\n"

func (w Workspace) readJob(request wire.ReadFile) (*Job[wire.FileContent], error) {
	if request.Offset < 0 || request.Limit < 0 {
		return nil, fault.Invalid.Errorf("the offset or the limit is negative; count lines from 1")
	}
	t, err := w.locate(request.Path, intent{})
	if err == nil {
		err = t.precheck(false)
	}
	if err != nil {
		return nil, err
	}
	return &Job[wire.FileContent]{Place: t.Place, Path: t.shown, Do: func(ctx context.Context) (wire.FileContent, error) {
		file, err := w.openShown(t)
		if err != nil {
			return wire.FileContent{}, err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return wire.FileContent{}, explain(t.shown, err)
		}
		shown := (&viewReader{set: w.Mask}).of(&boundedReader{ctx, file, MaxReadBytes})
		result, err := readPage(shown, max(request.Offset, 1), request.Limit, int(w.OutputBytes))
		if err != nil {
			return wire.FileContent{}, fmt.Errorf("cannot read %q: %w", t.shown, err)
		}
		result.Bytes = info.Size()
		return result, nil
	}}, nil
}

// A boundedReader fails when its context ends, or once it has given more than left.
type boundedReader struct {
	ctx  context.Context
	file io.Reader
	left int64
}

func (r *boundedReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	} else if r.left < 0 {
		return 0, fault.TooLarge.Errorf("those lines do not end within its first %d GiB; read it with a command", MaxReadBytes>>30)
	}
	n, err := r.file.Read(p)
	r.left -= int64(n)
	return n, err
}

// readPage keeps no more of a file in memory than room. A limit of 0 is none.
func readPage(file io.Reader, first, limit, room int) (wire.FileContent, error) {
	lines := bufio.NewReaderSize(file, chunkBytes)
	var page []byte
	number, allText := 1, true
	for ; limit == 0 || number-first < limit; number++ {
		start, keep := len(page), room
		if number < first {
			keep = 0
		}
		var length int
		var err error
		if page, length, err = appendLine(page, lines, keep); err != nil {
			return wire.FileContent{}, err
		}
		if length == 0 && number <= first && first > 1 {
			return wire.FileContent{}, fault.Invalid.Errorf("it has only %d lines; give a smaller offset", number-1)
		}
		if length == 0 {
			break
		} else if number < first {
			continue
		}
		stillText := allText && isText(page[start:])
		if start+length <= room && (stillText || base64.StdEncoding.EncodedLen(len(page)) <= room) {
			allText = stillText
			continue
		} else if start > 0 {
			return encode(page[:start], allText, number), nil
		}
		note := fmt.Sprintf(cutNote, length)
		if page = page[:visible.RuneStart(page, max(room-len(note), 0))]; length <= room || !isText(page) {
			return wire.FileContent{}, fault.TooLarge.Errorf("line %d is not text, and is too long for one result of %d bytes; read it with a command", number, room)
		}
		page, limit = append(page, note...), 1
	}
	if _, err := lines.Peek(1); errors.Is(err, io.EOF) {
		number = 0
	}
	return encode(page, allText, number), nil
}

// appendLine reads one line, and adds as much of it as keeps page within room.
func appendLine(page []byte, lines *bufio.Reader, room int) (_ []byte, length int, err error) {
	fresh := len(page) == 0
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var piece []byte
		piece, err = lines.ReadSlice('\n')
		page, length = append(page, piece[:min(len(piece), room-len(page))]...), length+len(piece)
		if !fresh && length > room {
			return page, length, nil // it will start the next page
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return page, length, err
}

func encode(page []byte, asText bool, next int) wire.FileContent {
	if asText {
		return wire.FileContent{Content: string(page), NextOffset: next}
	}
	return wire.FileContent{Content: base64.StdEncoding.EncodeToString(page), Encoding: "base64", NextOffset: next}
}

func isText(content []byte) bool { return utf8.Valid(content) && bytes.IndexByte(content, 0) < 0 }
