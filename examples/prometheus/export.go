package main

import (
	"net/http"

	metrics "github.com/hashicorp/go-metrics"
	promsink "github.com/hashicorp/go-metrics/prometheus"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// exportMetrics returns the handler to scrape. Call it once, before any node starts.
func exportMetrics() (http.Handler, error) {
	registry := prometheus.NewRegistry()
	// With no Expiration, a series that has been idle stays.
	sink, err := promsink.NewPrometheusSinkFrom(promsink.PrometheusOpts{Registerer: registry})
	if err != nil {
		return nil, err
	}
	config := metrics.DefaultConfig("") // a service name would go before every metric's
	config.EnableHostname = false       // and the host's before every gauge's
	config.EnableRuntimeMetrics = false
	if _, err := metrics.NewGlobal(config, sink); err != nil {
		return nil, err
	}
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), nil
}
