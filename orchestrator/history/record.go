package history

import (
	"bytes"
	"encoding/json"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// A StoredRecord is an execution's summary as the read model holds it. An erasure does not reach the
// read model, so that only says where the texts are.
type StoredRecord struct {
	wire.Record
	Texts []events.TextRef `json:"texts,omitempty"`
}

func encodeRecord(x events.Execution) ([]byte, error) {
	return json.Marshal(StoredRecord{wire.Summarize(x), x.Texts()})
}

// HasTexts reports whether an encoded [StoredRecord] refers to any text. No string can look like
// that key, since a quote in a string is escaped.
func HasTexts(encoded []byte) bool { return bytes.Contains(encoded, []byte(`,"texts":[`)) }

// IDOf returns the id of an encoded [StoredRecord], which is its first field.
func IDOf(encoded []byte) string {
	id, _, _ := bytes.Cut(bytes.TrimPrefix(encoded, []byte(`{"id":"`)), []byte(`"`))
	return string(id)
}
