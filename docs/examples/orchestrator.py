#!/usr/bin/env python3
"""Runs shell lines as one turn on a new branch: orchestrator.py PROJECT NAME LINE..."""
import json
import os
import sys
import urllib.error
import urllib.request

URL, KEY = os.environ["KOLONI_URL"], os.environ["KOLONI_KEY"]
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # so that no proxy gets the key


def call(key, method, path, body=None):
    data = json.dumps(body).encode() if body else None
    try:
        with direct.open(urllib.request.Request(URL + path, data, {"Authorization": "Bearer " + key}, method=method)) as reply:
            return json.load(reply)
    except urllib.error.HTTPError as problem:
        sys.exit(json.load(problem)["detail"])


project, name, *lines = sys.argv[1:]
workspace = call(KEY, "POST", "/v1/workspaces", {"project": project, "name": name})
turn = call(KEY, "POST", f"/v1/workspaces/{workspace['id']}/turns")
try:
    for line in lines:
        done = call(turn["token"], "POST", "/v1/commands", {"command": line})  # The token is all that the agent gets.
        print(f"{done['status']}: {line}\n{done['stdout']}{done['stderr']}", end="")
        if "reason" in done:
            print(done["reason"])
finally:
    call(KEY, "DELETE", f"/v1/turns/{turn['id']}")
