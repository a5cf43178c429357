// Package text prepares text from objects for a terminal.
package text

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Safe escapes every character but the newline that could steer a terminal. The escapes are JSON's,
// so valid JSON stays valid and means the same.
func Safe(s string) string {
	var safe strings.Builder
	for _, r := range s {
		if r != '\n' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// Table aligns rows of equal length. A cell's newlines become spaces.
func Table(rows [][]string) string {
	const gap = 3
	oneLine := func(cell string) string { return Safe(strings.ReplaceAll(cell, "\n", " ")) }
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(oneLine(cell)))
		}
	}
	var table strings.Builder
	for _, row := range rows {
		var line string
		for i, cell := range row {
			line += fmt.Sprintf("%-*s", widths[i]+gap, oneLine(cell))
		}
		table.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return table.String()
}

// Fit wraps lines to a screen's width and drops those below its height, so that the text can be drawn over.
// It leaves the last row and column free, where terminals differ in when they scroll.
func Fit(s string, width, height int) []string {
	width, height = max(width-1, 1), max(height-1, 2)
	var rows []string
	for line := range strings.Lines(s) {
		runes := []rune(strings.TrimSuffix(line, "\n"))
		for ; len(runes) > width; runes = runes[width:] {
			rows = append(rows, string(runes[:width]))
		}
		rows = append(rows, string(runes))
	}
	if len(rows) > height {
		rows = append(rows[:height-1], "...")
	}
	return rows
}
