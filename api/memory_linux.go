package api

import "github.com/koloni-dev/koloni/orchestrator/engine/native/keeper"

func shedStart() { keeper.ShedStart() }
