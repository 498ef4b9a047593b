package store

import "testing"

func TestEachTriggerKeepsItsNewestDeliveries(t *testing.T) {
	s, err := Open(t.TempDir())
	must(t, err)
	defer s.Close()
	must(t, s.AddDelivery("other", "a", 2))
	for _, digest := range []string{"a", "b", "b", "c"} {
		must(t, s.AddDelivery("busy", digest, 2))
	}
	for delivery, want := range map[[2]string]bool{{"busy", "a"}: false, {"busy", "b"}: true, {"busy", "c"}: true, {"other", "a"}: true, {"other", "b"}: false} {
		if got, err := s.WasDelivered(delivery[0], delivery[1]); err != nil || got != want {
			t.Errorf("%q: got %v, %v", delivery, got, err)
		}
	}
}
