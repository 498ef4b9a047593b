package mounts

// updateHardLinks notes which files are protected, so that scans know their
// other names. A file that already has some costs a second walk.
func (g *Guard) updateHardLinks() {
	old := g.inodes
	g.inodes = map[uint64]*entry{}
	var aliases []*entry
	for _, t := range g.trees {
		for _, e := range t.entries {
			first := g.inodes[e.ID.Inode]
			switch {
			case t.role == lentRole || !e.IsRegular() || !e.isProtected() || e.condemned || e.unjudged:
			case e.alias:
				aliases = append(aliases, e)
			case first == nil || e.kind > first.kind || e.kind == first.kind && e.path < first.path:
				g.inodes[e.ID.Inode] = e
			}
		}
	}
	for inode, e := range g.inodes {
		if before := old[inode]; e.Links > 1 && (before == nil || before.ID != e.ID || before.kind != e.kind) {
			for _, t := range g.trees {
				if t.role != lentRole {
					g.rescan(t, t.root)
				}
			}
			return
		}
	}
	for _, e := range aliases {
		if first := g.inodes[e.ID.Inode]; first == nil || first.path != e.origin {
			g.rescan(e.tree, e.path)
		}
	}
}

// noteInode and forgetInode follow the files of steering folders, which come and go with no
// updateHardLinks. A later link to one raises no event in its folder, so its inode is the only clue.
func (g *Guard) noteInode(e *entry) {
	if e.inherited && e.IsRegular() && e.Links == 1 && e.tree.role != lentRole && g.inodes[e.ID.Inode] == nil {
		g.inodes[e.ID.Inode] = e
	}
}

func (g *Guard) forgetInode(e *entry) {
	if first := g.inodes[e.ID.Inode]; e.inherited && first != nil && first.path == e.path && first.Links == 1 {
		delete(g.inodes, e.ID.Inode)
	}
}
