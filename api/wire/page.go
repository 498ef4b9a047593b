package wire

// CardLink is where a card is on the page of the controller at url.
func CardLink(url, id string) string { return url + "/#/cards/" + id }

// WorkspaceLink is where a workspace is on that page.
func WorkspaceLink(url, id string) string { return url + "/#/workspaces/" + id }
