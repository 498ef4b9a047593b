package kube

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/klog/v2"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/hooks"
)

// requestsPerSecond is the most that one caller asks of the API server, beside its watches and streams.
const requestsPerSecond = 50

// A server is an API server, and the namespace to use there.
type server struct {
	config    *rest.Config
	client    *rest.RESTClient
	namespace string
}

// connect reads the person's kubeconfig, as kubectl does. host knows where agents can write.
func connect(o Options, host hooks.Runner) (*server, error) {
	klog.SetLogger(logr.Discard())
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.MigrationRules = nil
	if err := checkFiles(host, rules.Precedence...); err != nil {
		return nil, err
	}
	loaded := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules,
		&clientcmd.ConfigOverrides{CurrentContext: o.Context, Context: clientcmdapi.Context{Namespace: o.Namespace}})
	config, err := loaded.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fault.Invalid.Errorf("no kubeconfig names a cluster; set KUBECONFIG, or choose one of its contexts with --kube-context")
	}
	namespace, _, namespaceErr := loaded.Namespace()
	if err = cmp.Or(err, namespaceErr); err != nil {
		return nil, fault.Invalid.Errorf("the kubeconfig cannot be used: %w; mend it until kubectl get pods works", err)
	}
	if err := cmp.Or(checkFiles(host, config.BearerTokenFile, config.CAFile, config.CertFile, config.KeyFile), confine(config.ExecProvider, host)); err != nil {
		return nil, err
	}
	// Objects go as plain JSON, so only the server's refusals need decoding.
	scheme := runtime.NewScheme()
	scheme.AddUnversionedTypes(schema.GroupVersion{Version: "v1"}, &metav1.Status{})
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.QPS, config.Burst, config.UserAgent, config.WarningHandler = requestsPerSecond, requestsPerSecond, "koloni/"+o.Version, rest.NoWarnings{}
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, fault.Invalid.Errorf("the kubeconfig cannot be used: %w; mend it until kubectl get pods works", err)
	}
	return &server{config, client, namespace}, nil
}

// checkFiles keeps the code under test from saying which cluster gets the secrets.
func checkFiles(host hooks.Runner, files ...string) error {
	for _, file := range files {
		if path, err := filepath.Abs(file); file != "" && (err != nil || host.NamesWritable(path)) {
			return fault.Refused.Errorf("the kubeconfig is or uses %q, which is in a project, where agents can write; move that file out", path)
		}
	}
	return nil
}

// confine has a credential plugin run as a hook does: from a safe place, with a safe PATH, and in an empty folder.
func confine(plugin *clientcmdapi.ExecConfig, host hooks.Runner) error {
	if plugin == nil {
		return nil
	}
	path, searchPath, err := host.Find(plugin.Command, plugin.Args...)
	if err != nil {
		return fault.Refused.Errorf("the kubeconfig's credential plugin cannot be run: %w", err)
	}
	for _, variable := range plugin.Env {
		if host.NamesWritable(variable.Value) {
			return fault.Refused.Errorf("the kubeconfig gives its credential plugin a %s that names a project, where agents can write; move that file out", variable.Name)
		}
	}
	// client-go would run it in this process's folder, which is the project.
	plugin.Command, plugin.Args = "/bin/sh", slices.Concat([]string{"-c", `cd "$0" && exec "$@"`, host.Dir, path}, plugin.Args)
	plugin.Env = slices.Insert(plugin.Env, 0, clientcmdapi.ExecEnvVar{Name: "PATH", Value: searchPath})
	plugin.InteractiveMode = clientcmdapi.NeverExecInteractiveMode
	return nil
}

// at points a request at a resource of the namespace. group is such as api/v1.
func (s *server) at(request *rest.Request, group, resource string) *rest.Request {
	return request.AbsPath(group).Namespace(s.namespace).Resource(resource)
}

func (s *server) failure(action string, err error) error {
	return fault.Unavailable.Errorf("cannot %s in the namespace %s at %s: %w; see docs/clusters.md for what the cluster must allow", action, s.namespace, s.config.Host, err)
}
