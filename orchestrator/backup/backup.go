// Package backup copies a running store into one file, and makes a new data directory from that.
// It must not overwrite a file or a log, nor save or restore a log that does not verify.
//
// A backup is a zstd-compressed tar archive. Its entries, in order: manifest.json, log.key, and then
// pages of each stream, each named STREAM/SEQ and holding messages
// in the form of [wire.Messages]. The last is an empty entry named end.
package backup

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/client"
)

const (
	manifestEntry = "manifest.json"
	keyEntry      = "log.key"
	endEntry      = "end"
)

type manifest struct {
	Format int `json:"format"`
	wire.Bounds
}

// Write seals the log and copies the store as it was then. Work goes on meanwhile.
// It returns the number of events up to the seal.
func Write(ctx context.Context, c *client.Client, w io.Writer, progress client.Progress) (uint64, error) {
	bounds, err := client.Call(ctx, c, wire.OpSeal, wire.None{})
	if err != nil {
		return 0, err
	}
	key, err := client.Call(ctx, c, wire.OpKey, wire.None{})
	if err != nil {
		return 0, err
	}
	about, err := json.Marshal(manifest{events.Format, bounds})
	if err != nil {
		return 0, err
	}
	compressed, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		return 0, err
	}
	archive := tar.NewWriter(compressed)
	add := func(name string, content []byte) error {
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(content))}); err != nil {
			return err
		}
		_, err := archive.Write(content)
		return err
	}
	if err := errors.Join(add(manifestEntry, about), add(keyEntry, []byte(key))); err != nil {
		return 0, err
	}
	var done, total uint64
	for _, span := range bounds.Streams {
		total += span.Bytes
	}
	var chain chain
	// Output comes first, so that retention has the least time in which to take any of it.
	for _, stream := range []wire.StreamName{wire.OutputStream, wire.LogStream, wire.TextStream, wire.PrivateStream, wire.BlobStream} {
		after := bounds.Streams[stream].After
		for page, err := range c.Dump(ctx, stream, bounds.Streams[stream]) {
			if err == nil && stream == wire.LogStream {
				err = chain.add(page)
			}
			if err == nil && stream == wire.OutputStream && len(page.List) > 0 {
				err, after = checkNotRemoved(ctx, c, bounds, after, page.List), page.List[len(page.List)-1].Seq
			}
			if err == nil && len(page.List) > 0 {
				content, _ := page.MarshalBinary() // It cannot fail.
				err = add(fmt.Sprintf("%s/%020d", stream, page.List[0].Seq), content)
				done += uint64(len(content))
			}
			if err != nil {
				return 0, err
			}
			progress(done, total)
		}
	}
	if err := chain.End(bounds.Events); err != nil {
		return 0, err
	}
	if erased, err := recordedSince(ctx, c, bounds, events.TypeErased); err != nil || erased {
		return 0, cmp.Or(err, errors.New("an execution was erased while it was being copied: try again"))
	}
	return bounds.Events, errors.Join(add(endEntry, nil), archive.Close(), compressed.Close())
}

// checkNotRemoved returns an error if the page skips frames that retention removed after the seal. The backup's log
// would have no record of that removal.
func checkNotRemoved(ctx context.Context, c *client.Client, sealed wire.Bounds, after uint64, page []wire.Message) error {
	if page[len(page)-1].Seq == after+uint64(len(page)) {
		return nil
	}
	removed, err := recordedSince(ctx, c, sealed, events.TypeOutputRemoved, events.TypeOutputTrimmed)
	if removed {
		return errors.New("old output was removed to keep within the budget while it was being copied: try again")
	}
	return err
}

// recordedSince reports whether an event of any of some types follows the seal.
func recordedSince(ctx context.Context, c *client.Client, sealed wire.Bounds, types ...events.Type) (bool, error) {
	for line, err := range c.Notices(ctx, wire.Filter{Types: types, Limit: 1}) {
		if err != nil {
			return false, err
		}
		env, err := events.ParseEnvelope(line)
		return env.Seq > sealed.Events, err
	}
	return false, nil
}
