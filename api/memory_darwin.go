package api

func shedStart() {}
