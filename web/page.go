package web

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"sync"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
	//go:embed page.js
	pageJS string
)

// page is one file, with nothing of the cluster in it: its script fetches that, and adds it as text.
// Its policy lets nothing else run or load, in case a name ever got in as markup.
var page = sync.OnceValues(func() (html []byte, policy string) {
	hash := func(s string) string {
		sum := sha256.Sum256([]byte(s))
		return base64.StdEncoding.EncodeToString(sum[:])
	}
	return []byte(strings.NewReplacer("<style>", "<style>"+pageCSS, "<script>", "<script>"+pageJS).Replace(pageHTML)),
		fmt.Sprintf("default-src 'none'; script-src 'sha256-%s'; style-src 'sha256-%s'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'",
			hash(pageJS), hash(pageCSS))
})

func servePage(w http.ResponseWriter) {
	html, policy := page()
	w.Header().Set("Content-Security-Policy", policy)
	write(w, http.StatusOK, "text/html; charset=utf-8", html)
}
