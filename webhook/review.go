package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podtailor/podtailor/internal/workload"
)

const (
	// maxReviewBytes holds two objects at the API server's limit of 3 MiB.
	maxReviewBytes = 7 << 20
	maxWait        = 2 * time.Second
)

// request is the part of admissionv1.AdmissionRequest that podtailor reads. Its objects are decoded
// in the same pass, where controller-runtime's handler would scan them several times first.
type request[T any] struct {
	header
	Object    *object[T] `json:"object"`
	OldObject *object[T] `json:"oldObject"`

	body []byte
	// unreadable says why the objects could not be decoded.
	unreadable error
}

type header struct {
	UID         types.UID               `json:"uid"`
	Kind        metav1.GroupVersionKind `json:"kind"`
	SubResource string                  `json:"subResource"`
	Namespace   string                  `json:"namespace"`
	Operation   admissionv1.Operation   `json:"operation"`
	DryRun      bool                    `json:"dryRun"`
	Options     struct {
		FieldManager string `json:"fieldManager"`
	} `json:"options"`
}

// object is a decoded value, and its place in the body.
type object[T any] struct {
	value      T
	start, end int64
}

func (o *object[T]) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	o.start = decoder.InputOffset()
	err := json.UnmarshalDecode(decoder, &o.value)
	o.end = decoder.InputOffset()
	return err
}

func (r *request[T]) raw(o *object[T]) []byte {
	return bytes.TrimLeft(r.body[o.start:o.end], ": \t\r\n")
}

type review[T any] struct {
	metav1.TypeMeta
	Request *request[T] `json:"request"`
}

var reviewType = metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}

// bodies are reused, so nothing may refer to a request's raw JSON once it has been answered.
var bodies = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func route[T any](s *Server, decide func(context.Context, *request[T]) admissionv1.AdmissionResponse) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.draining.Load() {
			w.Header().Set("Connection", "close")
		}
		body, _ := bodies.Get().(*bytes.Buffer)
		defer bodies.Put(body)
		body.Reset()
		req, status, err := readReview[T](w, r, body)
		if err != nil {
			s.options.Log.Warn("malformed request", zap.String("route", r.URL.Path), zap.Error(err))
			http.Error(w, "podtailor: "+err.Error(), status)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), patience(r))
		defer cancel()
		select {
		case <-s.loaded:
		case <-ctx.Done():
		}
		response := decide(ctx, req)
		response.UID = req.UID
		w.Header().Set("Content-Type", "application/json")
		if err := json.MarshalWrite(w, &admissionv1.AdmissionReview{TypeMeta: reviewType, Response: &response}); err != nil {
			s.options.Log.Warn("could not answer", zap.Error(err))
		}
	})
}

// patience is how long a request may wait for facts: well within the timeout that the API server states.
func patience(r *http.Request) time.Duration {
	if timeout, err := time.ParseDuration(r.URL.Query().Get("timeout")); err == nil && timeout > 0 {
		return min(timeout/2, maxWait)
	}
	return maxWait
}

func readReview[T any](w http.ResponseWriter, r *http.Request, body *bytes.Buffer) (*request[T], int, error) {
	if r.Method != http.MethodPost {
		return nil, http.StatusMethodNotAllowed, errors.New("POST an AdmissionReview")
	}
	if media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); media != "application/json" {
		return nil, http.StatusUnsupportedMediaType, errors.New("the Content-Type must be application/json")
	}
	if _, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxReviewBytes)); err != nil {
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			return nil, http.StatusRequestEntityTooLarge, fmt.Errorf("the body is larger than the limit of %d MiB", maxReviewBytes>>20)
		}
		return nil, http.StatusBadRequest, fmt.Errorf("reading the body: %w", err)
	}
	req, err := decodeReview[T](body.Bytes())
	if err == nil {
		return req, http.StatusOK, nil
	}
	// A good review of an object that cannot be read still deserves an answer.
	loose, looseErr := decodeReview[jsontext.Value](body.Bytes())
	if looseErr != nil {
		return nil, http.StatusBadRequest, looseErr
	}
	return &request[T]{header: loose.header, unreadable: errors.Unwrap(err)}, http.StatusOK, nil
}

func decodeReview[T any](body []byte) (*request[T], error) {
	var in review[T]
	if err := json.Unmarshal(body, &in, jsontext.AllowDuplicateNames(true)); err != nil {
		return nil, fmt.Errorf("the body is not an AdmissionReview: %w", workload.WithoutValue(err))
	}
	if in.TypeMeta != reviewType || in.Request == nil || in.Request.UID == "" {
		return nil, errors.New("the body must be an admission.k8s.io/v1 AdmissionReview with a request and its uid")
	}
	in.Request.body = body
	return in.Request, nil
}
