package release

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/noren/noren/internal/norentest"
)

// A manifest has the fields of Kubernetes objects that the tests act on.
type manifest struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		Replicas int
		Template struct{ Spec pod }
		Ports    []struct {
			Port       int
			TargetPort string `yaml:"targetPort"`
		}
	}
}

type pod struct {
	GraceSeconds int `yaml:"terminationGracePeriodSeconds"`
	Containers   []container
}

type container struct {
	Command, Args []string
	Env           []struct {
		Name      string
		ValueFrom struct {
			Secret struct{ Name, Key string } `yaml:"secretKeyRef"`
		} `yaml:"valueFrom"`
	}
	Ports []struct {
		Name   string
		Number int `yaml:"containerPort"`
	}
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
	Lifecycle struct {
		PreStop struct{ Sleep struct{ Seconds int } } `yaml:"preStop"`
	}
	Mounts []struct {
		Path    string `yaml:"mountPath"`
		SubPath string `yaml:"subPath"`
	} `yaml:"volumeMounts"`
}

type probe struct {
	Get struct{ Path, Port string } `yaml:"httpGet"`
}

// readManifests returns the objects of one of the example's files, by kind.
func readManifests(t *testing.T, file string) map[string]manifest {
	t.Helper()
	byKind := map[string]manifest{}
	for document := range strings.SplitSeq(read(t, filepath.Join(norentest.Checkout(t), "examples", "kubernetes", file)), "\n---\n") {
		var m manifest
		must(t, yaml.Unmarshal([]byte(document), &m))
		byKind[m.Kind] = m
	}
	return byKind
}

func (m manifest) container() container { return m.Spec.Template.Spec.Containers[0] }

// port returns the number of a named port.
func (c container) port(t *testing.T, name string) string {
	t.Helper()
	for _, port := range c.Ports {
		if port.Name == name {
			return strconv.Itoa(port.Number)
		}
	}
	t.Fatalf("the container has no port named %q", name)
	return ""
}

// environment gives each entry of a Secret a value of its own.
func (c container) environment() (env []string) {
	for _, variable := range c.Env {
		secret := variable.ValueFrom.Secret
		env = append(env, variable.Name+"=the-secret-"+secret.Name+"-"+secret.Key)
	}
	return env
}

// args returns the arguments with each $(VARIABLE) filled in, and the volume moved to a folder of the test's.
func (c container) args(t *testing.T, volume string) []string {
	t.Helper()
	oldNew := []string{c.Mounts[0].Path, volume}
	for _, variable := range c.environment() {
		name, value, _ := strings.Cut(variable, "=")
		oldNew = append(oldNew, "$("+name+")", value)
	}
	expectText(t, strings.Join(c.Args, " "), c.Mounts[0].Path)
	replacer := strings.NewReplacer(oldNew...)
	var args []string
	for _, arg := range c.Args {
		args = append(args, replacer.Replace(arg))
	}
	return args
}
