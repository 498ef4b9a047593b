package docker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/client"
)

// askPodman makes a call of Podman's own API. Without an answer, it reads none.
func (s *server) askPodman(ctx context.Context, method, call string, message, answer any) error {
	var body bytes.Buffer
	if message != nil {
		if err := json.NewEncoder(&body).Encode(message); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+client.DummyHost+"/v4.0.0/libpod/"+call, &body)
	if err != nil {
		return err
	}
	reply, err := s.HTTPClient().Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode < http.StatusMultipleChoices {
		if answer == nil {
			return nil
		}
		return json.NewDecoder(reply.Body).Decode(answer)
	}
	refusal := struct{ Cause, Message string }{Message: reply.Status}
	_ = json.NewDecoder(reply.Body).Decode(&refusal) // the status is left
	if refusal.Cause == "image not known" {
		return errdefs.ErrNotFound.WithMessage(refusal.Message)
	}
	return errors.New(refusal.Message)
}

// podmanInfo gives what judge reads. Podman's copy of Docker's call does not say that it is rootless.
func (s *server) podmanInfo(ctx context.Context) (system.Info, error) {
	var said struct {
		Host struct {
			OS, Arch, CgroupVersion string
			CgroupControllers       []string
			Security                struct{ Rootless bool }
		}
	}
	err := s.askPodman(ctx, http.MethodGet, "info", nil, &said)
	host := said.Host
	info := system.Info{
		OSType: host.OS, Architecture: host.Arch, CgroupVersion: strings.TrimPrefix(host.CgroupVersion, "v"),
		MemoryLimit: slices.Contains(host.CgroupControllers, "memory"), PidsLimit: slices.Contains(host.CgroupControllers, "pids"),
	}
	if host.Security.Rootless {
		info.SecurityOptions = []string{rootlessOption}
	}
	return info, err
}
