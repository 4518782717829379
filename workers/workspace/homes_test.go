package workspace

import (
	"fmt"
	"os"
	"testing"
	"time"
)

func TestHomesKeepThoseInUseAndTheNewest(t *testing.T) {
	homes := Homes{Caches: Caches(t.TempDir())}
	exists := func(actor string) bool {
		_, err := os.Stat(homes.Caches.ActorDir("shop", actor))
		return err == nil
	}
	visit := func(actor string, ago time.Duration) {
		homes.Use("shop", actor)
		homes.Release("shop", actor)
		if err := os.Chtimes(homes.Caches.ActorDir("shop", actor), time.Time{}, time.Now().Add(-ago)); err != nil {
			t.Fatal(err)
		}
	}
	homes.Use("shop", "busy")
	visit("busy", 2*homeAge)
	visit("gone", 2*homeAge)
	visit("oldest", 2*time.Hour)
	if exists("gone") || !exists("oldest") {
		t.Error("only a home that was unused for too long should go")
	}
	for i := range maxHomes {
		visit(fmt.Sprint(i), time.Hour)
	}
	if exists("oldest") || !exists("0") || !exists("busy") {
		t.Errorf("past the limit: oldest %t, a newer one %t, the one in use %t", exists("oldest"), exists("0"), exists("busy"))
	}
	for deadline := time.Now().Add(time.Minute); countHomes(t, homes.Caches) > maxHomes+1; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the stale homes are not deleted")
		}
	}
}

func countHomes(t *testing.T, caches Caches) int {
	entries, err := os.ReadDir(caches.Dir("shop"))
	if err != nil {
		t.Fatal(err)
	}
	return len(entries)
}
