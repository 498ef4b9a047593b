package kube

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	clientauthv1 "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"github.com/koloni-dev/koloni/orchestrator/hooks"
)

// newHost returns a folder that holds files, and is the current one. No agent writes there.
func newHost(t *testing.T, files map[string]string) (hooks.Runner, string) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for name, text := range files {
		must(t, errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o700)))
	}
	return hooks.Runner{Dir: t.TempDir(), AgentsWrite: func(string) bool { return false }}, dir
}

// kubeconfigOf has one context, with these fields.
func kubeconfigOf(cluster, user string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Config\npreferences: {}\ncurrent-context: c\ncontexts: [{name: c, context: {cluster: c, user: u}}]\n"+
		"clusters: [{name: c, cluster: {%s}}]\nusers: [{name: u, user: {%s}}]\n", cluster, user)
}

func TestAKubeconfigIsReadAsClientGoReadsIt(t *testing.T) {
	const (
		cluster = `server: "https://127.0.0.1:6443", certificate-authority-data: Y2E=`
		keys    = "client-certificate-data: Y2VydA==, client-key-data: a2V5"
		exec    = "exec: {apiVersion: client.authentication.k8s.io/v1beta1, "
	)
	host, _ := newHost(t, map[string]string{
		"kind":   kubeconfigOf(cluster, keys),
		"k3s":    "\ufeff" + strings.ReplaceAll(kubeconfigOf(cluster, keys), "\n", "\r\n"),
		"eks":    kubeconfigOf(cluster, exec+"command: aws, args: [--region, eu-west-1, eks, get-token], env: [{name: AWS_PROFILE, value: work}]}"),
		"gke":    kubeconfigOf(cluster, exec+"command: gke-gcloud-auth-plugin, args: null, env: null, installHint: Install it, interactiveMode: IfAvailable, provideClusterInfo: true}"),
		"aks":    kubeconfigOf(cluster, keys+", token: made-up"),
		"aks-id": kubeconfigOf(cluster, exec+"command: kubelogin, args: [get-token, --login, azurecli], env: null, provideClusterInfo: false}"),
		"sub/tsh": kubeconfigOf(`server: "https://127.0.0.1:443/prefix", certificate-authority: ca, tls-server-name: kube.example, proxy-url: "socks5://127.0.0.1:1", disable-compression: true,
  extensions: [{name: other, extension: text}, {name: client.authentication.k8s.io/exec, extension: {audience: [a, 1]}}]`, exec+"command: ./bin/tsh, provideClusterInfo: true}"),
		"sub/files": kubeconfigOf(`server: "https://127.0.0.1", certificate-authority: ca`, "client-certificate: ../ca, client-key: ./ca, tokenFile: ca, extensions: [{name: x, extension: {}}]"),
		"empties":   kubeconfigOf(cluster+", extensions: null, proxy-url: ''", "token: t, as: '', as-groups: null, as-user-extra: {}, auth-provider: null, exec: null, username: '', client-key-data: null, newer: 1"),
		"both":      kubeconfigOf(cluster, keys+", "+exec+"command: unused}"),
		"json": `{
	"apiVersion": "v1", "kind": "Config", "current-context": "j",
	"contexts": [{"name": "j", "context": {"cluster": "c", "user": "u", "namespace": "team"}}],
	"clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1", "insecure-skip-tls-verify": true}}],
	"users": [{"name": "u", "user": {"token": "\u006ason"}}]
}`,
		"current": "current-context: j\nclusters: null\nusers: []\n",
		"twice":   strings.Replace(kubeconfigOf(cluster, keys), "users: [", "users: [{name: u, user: {token: t}}, ", 1),
		"broken":  "clusters: [", "blank": "", "ca": "ca", "sub/ca": "other ca",
	})
	for _, c := range []struct{ files, context string }{
		{files: "kind"}, {files: "k3s"}, {files: "eks"}, {files: "gke"}, {files: "aks"}, {files: "aks-id"}, {files: "sub/tsh"}, {files: "sub/files"},
		{files: "empties"}, {files: "both"}, {files: "json"}, {files: "twice"}, {files: "blank"}, {files: "broken:kind"},
		{files: ":missing:blank:kind::kind:"}, {files: "json:aks"}, {files: "aks:json"}, {files: "current:sub/files:json"},
		{"kind:json", "j"}, {"kind", "missing"},
	} {
		t.Run(c.files, func(t *testing.T) {
			t.Setenv("KUBECONFIG", c.files)
			loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
				&clientcmd.ClientConfigLoadingRules{Precedence: filepath.SplitList(c.files)}, &clientcmd.ConfigOverrides{CurrentContext: c.context})
			theirs, theirErr := loader.ClientConfig()
			ours, err := findTarget(c.context, host)
			if (err == nil) != (theirErr == nil) {
				t.Fatalf("the error is %v, and client-go's is %v", err, theirErr)
			} else if err != nil {
				return
			}
			namespace, _, err := loader.Namespace()
			must(t, err)
			at, u := ours.cluster, ours.user
			got := []any{cmp.Or(ours.namespace, "default"), at.Server, at.ServerName, at.Insecure, at.CAFile, at.CAData, u.TokenFile, u.CertFile, u.CertData, u.KeyFile, u.KeyData}
			want := []any{namespace, theirs.Host, theirs.ServerName, theirs.Insecure, theirs.CAFile, theirs.CAData, theirs.BearerTokenFile, theirs.CertFile, theirs.CertData, theirs.KeyFile, theirs.KeyData}
			if u.TokenFile == "" {
				got, want = append(got, u.Token), append(want, theirs.BearerToken)
			}
			if p := u.Exec; p != nil {
				got = append(got, p.APIVersion, p.Command, p.Args, p.Env, clusterGiven(t, p, at))
			}
			// client-go runs no plugin for a user who has a token or a certificate.
			if p := theirs.ExecProvider; p != nil && theirs.BearerToken == "" && theirs.CertData == nil {
				want = append(want, p.APIVersion, p.Command, p.Args, p.Env, clusterWanted(t, theirs))
			}
			if fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("it is read as\n%v, and by client-go as\n%v", got, want)
			}
		})
	}
}

func clusterGiven(t *testing.T, p *plugin, cluster clusterEntry) any {
	var info struct{ Spec struct{ Cluster any } }
	text, err := p.info(cluster)
	must(t, errors.Join(err, json.Unmarshal(text, &info)))
	return info.Spec.Cluster
}

func clusterWanted(t *testing.T, config *rest.Config) (fields any) {
	if !config.ExecProvider.ProvideClusterInfo {
		return nil
	}
	var public clientauthv1.Cluster
	cluster, err := rest.ConfigToExecCluster(config)
	must(t, errors.Join(err, clientauthv1.Convert_clientauthentication_Cluster_To_v1_Cluster(cluster, &public, nil)))
	if raw, is := cluster.Config.(*runtime.Unknown); is {
		public.Config.Raw = raw.Raw
	}
	text, err := json.Marshal(public)
	must(t, errors.Join(err, json.Unmarshal(text, &fields)))
	return fields
}

func TestAUserWhomKoloniCannotBeIsRefused(t *testing.T) {
	for _, user := range []string{"token: t, as: other", "auth-provider: {name: oidc}", "username: u, password: p"} {
		host, dir := newHost(t, map[string]string{"config": kubeconfigOf(`server: "https://127.0.0.1:1"`, user)})
		t.Setenv("KUBECONFIG", dir+"/config")
		if _, err := findTarget("", host); err == nil || !strings.Contains(err.Error(), "cannot sign in") {
			t.Errorf("%s gives %v", user, err)
		}
	}
}

func TestAPluginsCertificateIsUsedAndRenewed(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := r.TLS.PeerCertificates[0].DNSNames[0]
		if name == "old.example" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprintf(w, "%q", name)
	}))
	server.TLS, server.EnableHTTP2 = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, true
	server.StartTLS()
	defer server.Close()
	files := map[string]string{
		"plugin": "#!/bin/sh\ncd \"${0%/*}\"; for f in old.example new.example; do cat $f && exec rm $f; done",
		"config": kubeconfigOf(fmt.Sprintf("server: %q, insecure-skip-tls-verify: true", server.URL), "exec: {command: ./plugin}"),
	}
	for _, name := range []string{"old.example", "new.example"} {
		certificate, key, err := cert.GenerateSelfSignedCertKey(name, nil, nil)
		must(t, err)
		files[name] = fmt.Sprintf(`{"status": {"clientCertificateData": %q, "clientKeyData": %q}}`, certificate, key)
	}
	host, dir := newHost(t, files)
	t.Setenv("KUBECONFIG", dir+"/config")
	s, err := connect(Options{}, host)
	must(t, err)
	for range 2 { // A third run of the plugin would fail.
		var got string
		if err := s.call(t.Context(), http.MethodGet, s.address, nil, &got); err != nil || got != "new.example" {
			t.Fatalf("the server saw %q: %v", got, err)
		}
	}
}

func TestQuantitiesAreThoseOfKubernetes(t *testing.T) {
	t.Parallel()
	for _, number := range []string{"1", "0.5", ".5", "2.", "+2", "007", "-1", "0", "0.0", "1_0", "0x1p2", "NaN", "Inf", "1.2.3", " 1", ""} {
		for _, unit := range []string{"", "n", "u", "m", "k", "K", "M", "G", "T", "P", "E", "Ki", "ki", "Mi", "Gi", "Ti", "Pi", "Ei", "e3", "E3", "e+3", "e-1", "i", "Gii", "GB", "GiB", "g", "e3Mi"} {
			amount, err := resource.ParseQuantity(number + unit)
			if want := err == nil && amount.Sign() > 0; isQuantity(number+unit, true) != want {
				t.Errorf("that %q is a quantity is %v", number+unit, !want)
			}
		}
	}
	if isQuantity("512m", false) || !isQuantity("1e9", false) {
		t.Error("a size is not told from a share of a processor")
	}
}
