package report

import (
	"bytes"
	"fmt"
	"html"
	"slices"
)

// Panel is a group of bars on one scale, which starts at zero.
type Panel struct {
	Title string
	Bars  []Bar
}

// Bar is a median, with a line from the lowest run to the highest.
type Bar struct {
	Label     string
	Runs      Series
	Highlight bool
}

const (
	chartWidth = 720
	margin     = 16
	barsLeft   = 200
	barsWidth  = 430
	rowHeight  = 22
	ink        = "#24292f"
)

// Chart draws the panels, one under the other, as SVG.
func Chart(title string, panels []Panel) []byte {
	var body bytes.Buffer
	y := margin + rowHeight/2
	text := func(x float64, style, s string) {
		fmt.Fprintf(&body, "<text x=\"%.0f\" y=\"%d\" fill=%q %s>%s</text>\n", x, y+4, ink, style, html.EscapeString(s))
	}
	text(margin, `font-size="15"`, title)
	for _, panel := range panels {
		y += rowHeight * 3 / 2
		text(margin, `font-weight="bold"`, panel.Title)
		var top float64
		for _, bar := range panel.Bars {
			top = max(top, slices.Max(bar.Runs))
		}
		for _, bar := range panel.Bars {
			y += rowHeight
			scale, colour := barsWidth/top, "#b6bec8"
			if bar.Highlight {
				colour = "#4c9aef"
			}
			low, high := barsLeft+slices.Min(bar.Runs)*scale, barsLeft+slices.Max(bar.Runs)*scale
			text(barsLeft-8, `text-anchor="end"`, bar.Label)
			fmt.Fprintf(&body, "<rect x=\"%d\" y=\"%d\" width=\"%.1f\" height=\"16\" fill=%q/>\n", barsLeft, y-8, bar.Runs.Median()*scale, colour)
			fmt.Fprintf(&body, "<rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"1\" fill=%q/>\n", low, y, high-low, ink)
			text(high+6, "", Count(bar.Runs.Median()))
		}
	}
	// The white ground keeps the text readable on a dark page.
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" role="img">
<title>%[3]s</title>
<rect width="%[1]d" height="%[2]d" fill="#fff"/>
%[4]s</svg>
`, chartWidth, y+rowHeight/2+margin, html.EscapeString(title), body.Bytes())
}
