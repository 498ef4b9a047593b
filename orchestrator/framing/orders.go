package framing

// Orders returns the passages of text that seem to give an agent orders.
func Orders(text string) (passages []string) {
	for _, s := range forgedMarks(text) {
		passages = append(passages, text[s.start:s.end])
	}
	return passages
}
