#!/usr/bin/env python3
"""Allows the shell lines that it is given, and denies all other cards: approver.py LINE..."""
import json
import os
import sys
import urllib.error
import urllib.request

URL, KEY = os.environ["KOLONI_URL"], os.environ["KOLONI_KEY"]
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # so that no proxy gets the key


def send(path, body=None):
    data = json.dumps(body).encode() if body else None
    return direct.open(urllib.request.Request(URL + path, data, {"Authorization": "Bearer " + KEY}))


def judge(card):
    if card["ordinary"] and card["command"] in sys.argv[1:] and "stdin" not in card and "variables" not in card:
        return {"answer": "allow"}
    return {"answer": "deny", "message": "That is not on the list"}


def answer_all():
    for listed in json.load(send("/v1/cards?state=pending&limit=1000"))["items"]:
        path = "/v1/cards/" + listed["id"]
        try:
            send(path + "/decision", judge(json.load(send(path))))  # A list cuts long text short.
        except urllib.error.HTTPError as problem:
            if problem.code != 409:  # another was first
                raise


with send("/v1/events") as events:  # first, so that no card falls between it and the list
    answer_all()
    for line in events:
        if line in (b"event: card.raised\n", b"event: gap\n"):
            answer_all()
