// Package docs has no code. Its tests keep the manual true to the repository.
package docs

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	repository = os.DirFS("..")
	goBlock    = regexp.MustCompile("(?ms)^[ \t]*```go\n(.*?)^[ \t]*```")
	anyBlock   = regexp.MustCompile("(?ms)^[ \t]*```.*?^[ \t]*```")
	link       = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug  = regexp.MustCompile(`[^\w -]`)
)

// read returns the files with a suffix, by path.
func read(t *testing.T, suffix string) map[string]string {
	files := map[string]string{}
	err := fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "testdata"):
			return fs.SkipDir
		case !strings.HasSuffix(name, suffix):
			return nil
		}
		content, err := fs.ReadFile(repository, name)
		files[name] = string(content)
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d files that end in %s: %v", len(files), suffix, err)
	}
	return files
}

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

func TestEveryGoBlockIsFromAFileThatCompiles(t *testing.T) {
	var all strings.Builder
	for _, source := range read(t, ".go") {
		all.WriteString(squeeze(source) + "\x00")
	}
	blocks := 0
	for name, page := range read(t, ".md") {
		for _, block := range goBlock.FindAllStringSubmatch(page, -1) {
			if blocks++; !strings.Contains(all.String(), squeeze(block[1])) {
				t.Errorf("%s has a block that is in no Go file:\n%s", name, block[1])
			}
		}
	}
	if blocks == 0 {
		t.Fatal("found no Go block")
	}
}

func hasHeading(page, anchor string) bool {
	return slices.ContainsFunc(heading.FindAllStringSubmatch(page, -1), func(match []string) bool {
		return anchor == strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
	})
}

func TestEveryLinkLeadsToItsFileAndHeading(t *testing.T) {
	pages := read(t, ".md")
	for name, page := range pages {
		for _, match := range link.FindAllStringSubmatch(anyBlock.ReplaceAllString(page, ""), -1) {
			target, anchor := path.Join(path.Dir(name), cmp.Or(match[1], path.Base(name))), match[2]
			if _, err := fs.Stat(repository, target); err != nil {
				t.Errorf("%s: %v", name, err)
			} else if anchor != "" && !hasHeading(pages[target], anchor) {
				t.Errorf("%s: %s has no heading for #%s", name, target, anchor)
			}
		}
	}
}

func TestReadmeListsEveryPage(t *testing.T) {
	pages := read(t, ".md")
	for name := range pages {
		if path.Dir(name) == "docs" && !strings.Contains(pages["README.md"], "("+name+")") {
			t.Errorf("the README has no link to %s", name)
		}
	}
}
