package e2e

// This file is what an outsider could write from docs/audit.md. It uses the standard library alone.

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// verifyByTheDocs returns how many events an export has, if it and the checkpoints are good.
func verifyByTheDocs(export string, checkpoints ...string) (int, error) {
	var log, key, prev, lastType string
	var heads []string // what a checkpoint of each event would sign
	steps := map[string]bool{}
	for i, line := range strings.Split(strings.TrimSuffix(export, "\n"), "\n") {
		var e struct {
			SpecVersion, ID, Source, Type, Subject, Time, Actor, Prev string
			Seq                                                       int
			Data                                                      struct {
				Log, Checkpoint string
				PublicKey       string `json:"public_key"`
			}
		}
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			return i, err
		}
		if i == 0 && e.Type == "runclerk.log.opened" {
			log, key = e.Data.Log, e.Data.PublicKey
		}
		if key == "" || e.Seq != i+1 || e.Prev != prev || e.ID != fmt.Sprint(e.Seq) || e.SpecVersion != "1.0" || e.Source != "urn:runclerk:"+log {
			return i, fmt.Errorf("line %d does not continue the chain", i+1)
		}
		switch lastType = e.Type; e.Type {
		case "runclerk.log.sealed":
			want := heads[i-1] + "sealed " + e.Time + " " + base64.StdEncoding.EncodeToString([]byte(e.Actor)) + "\n"
			if text, err := openNoteByTheDocs(e.Data.Checkpoint, key); err != nil || text != want {
				return i, errors.Join(fmt.Errorf("the seal in line %d is wrong", i+1), err)
			}
		case "runclerk.execution.requested", "runclerk.execution.started", "runclerk.execution.finished":
			if steps[e.Type+e.Subject] || steps["runclerk.execution.finished"+e.Subject] {
				return i, fmt.Errorf("line %d repeats a step, or follows the end", i+1)
			}
			steps[e.Type+e.Subject] = true
		}
		hash := sha256.Sum256([]byte(line))
		prev = hex.EncodeToString(hash[:])
		heads = append(heads, fmt.Sprintf("runclerk/%s\n%d\n%s\n", log, e.Seq, base64.StdEncoding.EncodeToString(hash[:])))
	}
	if lastType != "runclerk.log.sealed" {
		return len(heads), errors.New("the export is cut short")
	}
	for _, checkpoint := range checkpoints {
		var log string
		var seq int
		text, err := openNoteByTheDocs(checkpoint, key)
		_, _ = fmt.Sscan(text, &log, &seq)
		if err != nil || seq < 1 || seq > len(heads) || heads[seq-1] != text {
			return len(heads), errors.Join(errors.New("the log does not agree with a checkpoint"), err)
		}
	}
	return len(heads), nil
}

func openNoteByTheDocs(note, key string) (string, error) {
	parts := strings.SplitN(key, "+", 3)
	text, signatureLine, _ := strings.Cut(note, "\n\n")
	public, _ := base64.StdEncoding.DecodeString(parts[2])
	id, _ := hex.DecodeString(parts[1])
	signature, _ := base64.StdEncoding.DecodeString(strings.TrimSpace(strings.TrimPrefix(signatureLine, "— "+parts[0]+" ")))
	if len(public) != 33 || public[0] != 1 || !bytes.HasPrefix(signature, id) || !ed25519.Verify(public[1:], []byte(text+"\n"), signature[len(id):]) {
		return "", errors.New("the signature is wrong")
	}
	return text + "\n", nil
}
