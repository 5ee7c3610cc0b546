package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/raftonce/raftonce"
)

// callMerchants returns the handler of effects. urls has each merchant's, by its account.
func callMerchants(urls map[string]string) raftonce.EffectHandler {
	return func(ctx context.Context, effect raftonce.Effect) error {
		p, err := webhook.Decode(effect.Body)
		if err != nil {
			return err
		}
		if err := post(ctx, urls[p.To], effect.ID, p); err != nil {
			return err // only this merchant's lane waits
		}
		return notified.Report(effect, p.To)
	}
}

func post(ctx context.Context, url, id string, p payment) error {
	body, err := json.Marshal(p)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Idempotency-Key", id)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the merchant answers %s", response.Status)
	}
	return errors.Join(err, response.Body.Close())
}
