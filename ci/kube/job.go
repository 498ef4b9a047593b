package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"

	"github.com/koloni-dev/koloni/internal/fault"
)

const (
	// callerLabel is on the Jobs and pods of one Runner.
	callerLabel = "koloni.dev/caller"
	// seccompProfile is where nodes have docs/koloni-seccomp.json, in the kubelet's seccomp folder.
	seccompProfile = "koloni.json"
	// requestTime bounds a request that must be made even after an interrupt.
	requestTime = time.Minute
)

type object = map[string]any

// manifest is a Job whose pod only waits to be told what to do. It lives for at most life.
// Kubernetes never replaces that pod, since only a caller that still lives could use another.
func (o Options) manifest(name, caller string, life time.Duration) object {
	labels := object{"app.kubernetes.io/name": "koloni", callerLabel: caller}
	container := object{
		"name": "koloni", "image": o.Image, "command": []string{"koloni", PodCommand}, "workingDir": "/",
		"env":          []object{{"name": "HOME", "value": "/home/koloni"}},
		"volumeMounts": []object{{"name": "home", "mountPath": "/home/koloni"}, {"name": "tmp", "mountPath": "/tmp"}},
		"resources": object{
			"requests": object{"cpu": o.CPU, "memory": o.Memory, "ephemeral-storage": o.Disk},
			"limits":   object{"memory": o.Memory, "ephemeral-storage": o.Disk},
		},
		"securityContext": object{
			"allowPrivilegeEscalation": false, "capabilities": object{"drop": []string{"ALL"}}, "readOnlyRootFilesystem": true,
			"procMount": "Unmasked", "appArmorProfile": object{"type": "Unconfined"},
			// Here, and not for the whole pod, a node that lacks it says so in the pod's status.
			"seccompProfile": object{"type": "Localhost", "localhostProfile": seccompProfile},
		},
	}
	pod := object{
		"containers": []object{container}, "restartPolicy": "Never", "terminationGracePeriodSeconds": 1,
		"hostUsers": false, "automountServiceAccountToken": false, "enableServiceLinks": false,
		"securityContext": object{"runAsNonRoot": true, "runAsUser": 1000, "runAsGroup": 1000, "seccompProfile": object{"type": "RuntimeDefault"}},
		"volumes":         []object{{"name": "home", "emptyDir": object{}}, {"name": "tmp", "emptyDir": object{}}},
	}
	// An autoscaler that packs pods onto fewer nodes would make the turn start again.
	staysPut := object{"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
	return object{
		"apiVersion": "batch/v1", "kind": "Job", "metadata": object{"name": name, "labels": labels},
		"spec": object{
			"backoffLimit": 0, "activeDeadlineSeconds": int64(life.Seconds()), "ttlSecondsAfterFinished": 0,
			"template": object{"metadata": object{"labels": labels, "annotations": staysPut}, "spec": pod},
		},
	}
}

// createJob is not cut short by an interrupt, after which nobody would know whether there is a Job to delete.
func (s *server) createJob(ctx context.Context, manifest object) (uid string, _ error) {
	body, err := json.Marshal(manifest)
	if err != nil {
		return "", err
	}
	var made struct {
		Metadata struct{ UID string }
		Spec     struct {
			Template struct{ Spec struct{ HostUsers *bool } }
		}
	}
	if err := s.call(context.WithoutCancel(ctx), http.MethodPost, s.url("apis/batch/v1", "jobs", nil), body, &made); err != nil {
		return "", s.failure("create a Job", err)
	}
	// A cluster drops, without a word, the fields of a feature that is off.
	if shared := made.Spec.Template.Spec.HostUsers; shared == nil || *shared {
		return "", fault.Unavailable.Errorf("this cluster gives pods no user namespaces; use Kubernetes 1.33 or later")
	}
	return made.Metadata.UID, nil
}

// deleteJob deletes its pod too. Should it fail, that pod ends by itself, and the cluster clears the Job away.
func (s *server) deleteJob(ctx context.Context, name string) error {
	address := s.url("apis/batch/v1", "jobs/"+name, url.Values{"propagationPolicy": {"Background"}})
	ctx = context.WithoutCancel(ctx)
	if err := cmp.Or(s.limiter.Wait(ctx), s.call(ctx, http.MethodDelete, address, nil, new(struct{}))); err != nil && !refusedWith(err, http.StatusNotFound) {
		return s.failure("delete the Job "+name, err)
	}
	return nil
}
