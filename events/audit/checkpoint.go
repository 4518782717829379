// Package audit lets someone who was not there check a log: it signs checkpoints, and verifies a
// log against itself and against them. It needs no daemon and changes nothing.
package audit

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/runclerk/runclerk/events"
)

const originPrefix = "runclerk/"

// NewKey returns the keys that sign and verify a log's checkpoints.
func NewKey(log string) (private, public string, err error) {
	return note.GenerateKey(rand.Reader, originPrefix+log)
}

// A Signer makes checkpoints. A checkpoint is a signed note whose first three lines are "runclerk/"
// and the log's id, the number of events in decimal, and the hash of the last one in base64.
type Signer struct{ signer note.Signer }

// NewSigner reads the private key that [NewKey] made.
func NewSigner(private string) (*Signer, error) {
	signer, err := note.NewSigner(private)
	if err != nil {
		return nil, fmt.Errorf("reading the signing key: %w", err)
	}
	return &Signer{signer}, nil
}

// Sign returns a checkpoint of a head.
func (s *Signer) Sign(head events.Head) string { return s.sign(head, "") }

// Seal returns the checkpoint for the sealed event that follows a head. No later hash may ever
// cover that event, so a fourth line signs its time and actor too.
func (s *Signer) Seal(head events.Head, e events.Event) string {
	return s.sign(head, sealLine(e.Time, e.Actor))
}

func sealLine(at time.Time, actor string) string {
	return fmt.Sprintf("sealed %s %s\n", at.UTC().Format(time.RFC3339Nano), base64.StdEncoding.EncodeToString([]byte(actor)))
}

func (s *Signer) sign(head events.Head, more string) string {
	// Neither can fail: the hash is this program's own hex, and the text ends with a newline.
	hash, _ := hex.DecodeString(head.Hash)
	text := fmt.Sprintf("%s%s\n%d\n%s\n%s", originPrefix, head.Log, head.Seq, base64.StdEncoding.EncodeToString(hash), more)
	signed, _ := note.Sign(&note.Note{Text: text}, s.signer)
	return string(signed)
}

// Open returns the head that a checkpoint vouches for, if the key signed it.
func Open(checkpoint, public string) (events.Head, error) {
	head, _, err := open(checkpoint, public)
	return head, err
}

func open(checkpoint, public string) (head events.Head, more string, err error) {
	verifier, err := note.NewVerifier(public)
	if err != nil {
		return head, "", fmt.Errorf("reading the log's public key: %w", err)
	}
	signed, err := note.Open([]byte(checkpoint), note.VerifierList(verifier))
	if unknown := new(note.UnverifiedNoteError); errors.As(err, &unknown) {
		return head, "", errors.New("the checkpoint was not signed by this log's key: it belongs to another log, or this log was rewritten from its first event")
	} else if err != nil {
		return head, "", fmt.Errorf("the checkpoint is damaged, or is not one: %w", err)
	}
	if lines := strings.SplitN(signed.Text, "\n", 4); len(lines) == 4 {
		log, named := strings.CutPrefix(lines[0], originPrefix)
		seq, seqErr := strconv.ParseUint(lines[1], 10, 64)
		hash, hashErr := base64.StdEncoding.DecodeString(lines[2])
		if named && seqErr == nil && hashErr == nil {
			return events.Head{Log: log, Seq: seq, Hash: hex.EncodeToString(hash)}, lines[3], nil
		}
	}
	return head, "", errors.New("the signed note is not a runclerk checkpoint")
}
