package upstream

import (
	"bytes"
	"encoding/json"

	"github.com/toolcrib/toolcrib/internal/jsonv"
)

// errorData reads the data of an error response as it was written, since the
// transports decode its numbers as floats. message is JSON, or the lines of an
// event. data is nil if there is none.
func errorData(message []byte) (id int64, data *json.RawMessage) {
	if len(message) > maxErrorBody || !bytes.Contains(message, []byte(`"error"`)) {
		return 0, nil
	}
	var response struct {
		ID    jsonv.Value `json:"id"`
		Error struct {
			Data jsonv.Value `json:"data"`
		} `json:"error"`
	}
	if jsonv.Unmarshal(payload(message), &response) != nil || jsonv.Absent(response.Error.Data) {
		return 0, nil
	}
	_ = jsonv.Unmarshal(response.ID, &id) // Any other id is none of ours, as 0 is.
	return id, new(json.RawMessage(response.Error.Data))
}

// logParams returns the params of a message that is a log notification.
func logParams(message []byte) (jsonv.Value, bool) {
	var notification struct {
		Method string      `json:"method"`
		Params jsonv.Value `json:"params"`
	}
	ok := len(message) <= maxErrorBody && jsonv.Unmarshal(payload(message), &notification) == nil
	return notification.Params, ok && notification.Method == "notifications/message"
}

func payload(message []byte) (data []byte) {
	if jsonv.Value(message).Kind() == '{' {
		return message
	}
	for line := range bytes.Lines(message) {
		if value, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			data = append(data, value...)
		}
	}
	return data
}
