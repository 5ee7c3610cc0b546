package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/raftonce/raftonce"
)

const idHeader = "Idempotency-Key"

// chargeAt returns the handler that charges the winner. It may run more than
// once for a sale, so it gives the server the effect's ID to drop repeats by.
func chargeAt(url string) raftonce.EffectHandler {
	// The handler's context lasts as long as the term, so a call needs its own limit.
	client := &http.Client{Timeout: 10 * time.Second}
	return func(ctx context.Context, effect raftonce.Effect) error {
		sold, err := chargeEffect.Decode(effect.Body)
		if err != nil {
			return err
		}
		body, err := json.Marshal(sold)
		if err != nil {
			return err
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
		if err != nil {
			return err
		}
		request.Header.Set(idHeader, effect.ID)
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		_ = response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("the payment server answered %q", response.Status)
		}
		return nil
	}
}
