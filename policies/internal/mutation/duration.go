package mutation

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

// Seconds is a time span, written as a duration such as 1h30m or as a number of seconds.
type Seconds int32

// UnmarshalJSON implements json.Unmarshaler.
func (s *Seconds) UnmarshalJSON(data []byte) error {
	text := strings.Trim(string(data), `"`)
	if _, err := strconv.Atoi(text); err == nil {
		text += "s"
	}
	span, err := time.ParseDuration(text)
	if err != nil || span < 0 || span%time.Second != 0 || span.Seconds() > math.MaxInt32 {
		return errors.New("must be whole seconds, as a number or a duration in h, m and s such as 24h or 1h30m")
	}
	*s = Seconds(span / time.Second)
	return nil
}

// Duration converts the span.
func (s Seconds) Duration() time.Duration { return time.Duration(s) * time.Second }

// String writes 24h for what time.Duration writes as 24h0m0s.
func (s Seconds) String() string {
	return strings.Replace(strings.Replace(s.Duration().String(), "m0s", "m", 1), "h0m", "h", 1)
}
