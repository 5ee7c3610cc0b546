// Package api has no code. Its tests hold the module to the API that it has
// released, and to what it may cost an importer.
package api

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const (
	module = "github.com/raftonce/raftonce"
	record = "released.txt"
)

// spelledOut lists the aliases that were released while their type was internal. The record
// has their fields and methods under the alias's name, so those are followed.
var spelledOut = []string{"ServiceError"}

var add = flag.Bool("add", false, "add what is new to "+record)

func goCommand(t *testing.T, env []string, args ...string) []string {
	t.Helper()
	var complaints strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Env, cmd.Stderr = "..", append(os.Environ(), env...), &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %q: %v\n%s", args, err, &complaints)
	}
	return lines(out)
}

func lines(text []byte) []string {
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
}

// features lists the exported API, one promise to a line.
func features(t *testing.T) []string {
	exports := map[string]string{}
	var public []string
	for _, line := range goCommand(t, nil, "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Name}} {{.Export}}", "./...") {
		f := strings.SplitN(line, " ", 3)
		exports[f[0]] = f[2]
		if strings.HasPrefix(f[0], module) && !strings.Contains(f[0], "/internal/") && !strings.Contains(f[0], "/examples/") && f[1] != "main" && f[2] != "" {
			public = append(public, f[0])
		}
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(exports[path])
	})
	var all []string
	for _, path := range public {
		pkg, err := compiled.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				for _, feature := range describe(object) {
					all = append(all, pkg.Name()+": "+feature)
				}
			}
		}
	}
	slices.Sort(all)
	return all
}

func show(t types.Type) string {
	if signature, ok := t.(*types.Signature); ok {
		t = types.NewSignatureType(nil, nil, nil, unnamed(signature.Params()), unnamed(signature.Results()), signature.Variadic())
	}
	return types.TypeString(t, func(p *types.Package) string {
		if strings.Contains(p.Path(), "/internal/") {
			return "internal/" + p.Name()
		}
		return p.Name()
	})
}

// unnamed drops the names of parameters, which may change.
func unnamed(tuple *types.Tuple) *types.Tuple {
	var vars []*types.Var
	for v := range tuple.Variables() {
		vars = append(vars, types.NewParam(token.NoPos, nil, "", v.Type()))
	}
	return types.NewTuple(vars...)
}

func describe(object types.Object) []string {
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", object.Name(), show(object.Type()), object.Val())}
	case *types.Var:
		return []string{fmt.Sprintf("var %s %s", object.Name(), show(object.Type()))}
	case *types.Func:
		name := object.Name()
		for param := range object.Signature().TypeParams().TypeParams() {
			name += fmt.Sprintf("[%s %s]", param, show(param.Constraint()))
		}
		return []string{"func " + name + strings.TrimPrefix(show(object.Type()), "func")}
	}
	if target := show(types.Unalias(object.Type())); object.(*types.TypeName).IsAlias() && !strings.HasPrefix(target, "internal/") {
		alias := fmt.Sprintf("type %s = %s", object.Name(), target)
		if !slices.Contains(spelledOut, object.Name()) {
			return []string{alias}
		}
		return append(describeType(object.Name(), object.Type()), alias)
	}
	return describeType(object.Name(), object.Type())
}

func describeType(name string, t types.Type) (features []string) {
	switch shape := t.Underlying().(type) {
	case *types.Interface:
		// On one line, because one more method breaks those who implement it.
		var methods []string
		for method := range shape.Methods() {
			methods = append(methods, method.Name()+strings.TrimPrefix(show(method.Type()), "func"))
		}
		return []string{fmt.Sprintf("type %s interface { %s }", name, strings.Join(methods, "; "))}
	case *types.Struct:
		features = append(features, fmt.Sprintf("type %s struct", name))
		for field := range shape.Fields() {
			if field.Exported() {
				features = append(features, fmt.Sprintf("field %s.%s %s", name, field.Name(), show(field.Type())))
			}
		}
	default:
		features = append(features, fmt.Sprintf("type %s %s", name, show(shape)))
	}
	for method := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		receiver := name
		if types.NewMethodSet(t).Lookup(method.Obj().Pkg(), method.Obj().Name()) == nil {
			receiver = "*" + name
		}
		if method.Obj().Exported() {
			features = append(features, fmt.Sprintf("method (%s) %s%s", receiver, method.Obj().Name(), strings.TrimPrefix(show(method.Type()), "func")))
		}
	}
	return features
}

func TestTheAPIIsTheOneRecorded(t *testing.T) {
	recorded, err := os.ReadFile(record)
	if err != nil {
		t.Fatal(err)
	}
	released, current := lines(recorded), features(t)
	for _, feature := range released {
		if !slices.Contains(current, feature) {
			t.Errorf("incompatible change; this was released, and is gone: %s", feature)
		}
	}
	for _, feature := range current {
		if strings.Contains(feature, "internal/") {
			t.Errorf("an internal type shows: %s", feature)
		}
		if !*add && !slices.Contains(released, feature) {
			t.Errorf("new, and to be kept for good; if that is meant, run `go test ./api -add`: %s", feature)
		}
	}
	if *add && !t.Failed() {
		if err := os.WriteFile(record, []byte(strings.Join(current, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAnImporterLinksNoTestOrToolAndNeedsNoCgo(t *testing.T) {
	for _, system := range []string{"linux", "darwin", "windows"} {
		env := []string{"GOOS=" + system, "CGO_ENABLED=1"}
		for _, line := range goCommand(t, env, "list", "-deps", "-f", "{{.ImportPath}} {{.Standard}} {{len .CgoFiles}}", ".") {
			if strings.Contains(line, " false ") && !strings.HasSuffix(line, " 0") {
				t.Errorf("on %s, the root package needs cgo: %s", system, line)
			}
			// Package testing is not among these: hashicorp/raft itself imports it.
			for _, unwanted := range []string{"porcupine", "goleak", "clustertest", "prometheus", "/cmd/", "/examples/"} {
				if strings.Contains(line, unwanted) {
					t.Errorf("on %s, the root package links %s", system, line)
				}
			}
		}
	}
}
