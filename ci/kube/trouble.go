package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// hiccupTime is how long a failure may last that a node often gets over, such as a registry's. A kubelet tries again after 10 to 15 s.
	hiccupTime = 20 * time.Second
	// newNodeTime lets a node that has just joined get the seccomp profile.
	newNodeTime = time.Minute
	// scaleUpTime lets an autoscaler add a node of a kind that the cluster has none of.
	scaleUpTime = 3 * time.Minute
	// unlimited leaves it to Options.Wait.
	unlimited = time.Duration(1<<63 - 1)
)

const room = "give the cluster more room, ask for less with --pod-cpu, --pod-memory and --pod-disk, or wait longer with --pod-wait"

// A hindrance is why a pod has not started.
type hindrance struct {
	cause, next string
	// patience is how long it may last.
	patience time.Duration
}

func (s sighting) running() bool {
	statuses := s.pod.Status.ContainerStatuses
	return len(statuses) > 0 && statuses[0].State.Running != nil
}

// exit is nil unless the container has ended.
func (s sighting) exit() *termination {
	if statuses := s.pod.Status.ContainerStatuses; len(statuses) > 0 {
		return statuses[0].State.Terminated
	}
	return nil
}

// loss says how the cluster took the pod away, or is "".
func (s sighting) loss() string {
	status := s.pod.Status
	disrupted := slices.IndexFunc(status.Conditions, func(c condition) bool { return c.Type == "DisruptionTarget" && c.Status == "True" })
	switch {
	case status.Phase == "Failed" && status.Reason != "":
		return status.String()
	case disrupted >= 0:
		return status.Conditions[disrupted].String()
	case s.exit() != nil && s.exit().Reason == "StartError":
		return ""
	case s.deleted || s.pod.Metadata.DeletionTimestamp != "":
		return "it was deleted"
	case s.exit() == nil && s.lastEvent.Reason == "BackoffLimitExceeded": // it went while the watch was broken
		return "it is gone"
	}
	return ""
}

// hindrance is for a pod that is neither running nor lost.
func (s sighting) hindrance() hindrance {
	const image = "give --pod-image an image that the nodes can pull, with this version of koloni on its PATH"
	if exit := s.exit(); exit != nil {
		return hindrance{fmt.Sprintf("its koloni ended at once with the status %d: %s", exit.ExitCode, exit), image, 0}
	}
	for _, c := range s.pod.Status.Conditions {
		if c.Type != "PodScheduled" || c.Status != "False" {
			continue
		}
		if c.Reason == "SchedulingGated" || strings.Contains(c.Message, "Insufficient") || strings.Contains(c.Message, "Too many pods") {
			return hindrance{c.String(), room, unlimited}
		}
		return hindrance{c.String(), "add a node that takes koloni's pods", scaleUpTime}
	}
	var waiting remark
	if statuses := s.pod.Status.ContainerStatuses; len(statuses) > 0 {
		waiting = statuses[0].State.Waiting
	}
	switch cause := waiting.String(); waiting.Reason {
	case "ErrImagePull", "ImagePullBackOff":
		if strings.Contains(cause+s.lastEvent.Message, "pull QPS exceeded") {
			return hindrance{cause, room, unlimited}
		} else if s.lastEvent.Reason == "Pulling" { // the status keeps the last failure while the node tries again
			return hindrance{cause, image, unlimited}
		}
		return hindrance{cause, image, hiccupTime}
	case "InvalidImageName", "ErrImageNeverPull":
		return hindrance{cause, image, 0}
	case "CreateContainerError", "CreateContainerConfigError":
		if strings.Contains(cause, "seccomp") {
			return hindrance{cause, "put koloni's seccomp profile on every node, as docs/clusters.md says", newNodeTime}
		}
		return hindrance{cause, "look at the node's container runtime", hiccupTime}
	}
	switch cause := s.lastEvent.String(); {
	case s.lastEvent.Reason == "FailedCreatePodSandBox" && strings.Contains(cause, "user namespace"):
		return hindrance{cause, "use nodes that give pods user namespaces: Linux 6.3, containerd 2.0 and runc 1.2, or later", 0}
	case s.lastEvent.Reason == "FailedCreatePodSandBox":
		return hindrance{cause, "look at the node's container runtime and network", scaleUpTime}
	case s.lastEvent.Reason != "FailedCreate" || s.pod.Metadata.Name != "":
		return hindrance{"", cmp.Or(waiting.Reason, s.pod.Status.Phase, "the cluster has made no pod for the Job"), unlimited}
	case othersUseQuota(cause):
		return hindrance{cause, room, unlimited}
	case strings.Contains(cause, "forbidden") && !strings.Contains(cause, "status unknown for quota") || strings.Contains(cause, "denied"):
		return hindrance{cause, "have the namespace's quota and admission rules allow the pod that docs/clusters.md describes", 0}
	default: // the Job controller may try only once a minute
		return hindrance{cause, "look at the cluster's admission webhooks", scaleUpTime}
	}
}

// othersUseQuota reads "exceeded quota: NAME, requested: pods=1, used: pods=0, limited: pods=0". With nothing used, waiting cannot help.
func othersUseQuota(message string) bool {
	_, rest, _ := strings.Cut(message, "exceeded quota: ")
	_, rest, _ = strings.Cut(rest, ", used: ")
	used, _, found := strings.Cut(rest, ", limited: ")
	return found && slices.ContainsFunc(strings.Split(used, ","), func(amount string) bool { return !strings.HasSuffix(amount, "=0") })
}
