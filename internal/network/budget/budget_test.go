package budget

import (
	"context"
	"math"
	"testing"
	"testing/fstest"
	"testing/synctest"
)

func TestWaitersAreServedInOrderAndSmallJobsGoAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(10)
		served := make(chan int64, 3)
		b.TryTake(8)
		for _, n := range []int64{11, 9, 2} { // the first never fits
			go func() {
				if b.Take(t.Context(), n) == nil {
					served <- n
				}
			}()
			synctest.Wait()
		}
		if len(served) > 0 || b.TryTake(1) {
			t.Fatal("someone passed a waiter")
		}
		if !b.TryTakeLeaving(1, 1) || b.TryTakeLeaving(1, 1) {
			t.Fatal("want exactly one byte to be free beyond the margin")
		}
		for _, want := range []int64{9, 2} {
			b.Release(9)
			if got := <-served; got != want || b.Used() != want {
				t.Errorf("served %d with %d in use, want %d", got, b.Used(), want)
			}
		}
	})
}

func TestAWaiterThatGivesUpLetsTheNextOneIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(10)
		b.TryTake(5)
		ctx, giveUp := context.WithCancel(t.Context())
		go func() { _ = b.Take(ctx, 10) }()
		synctest.Wait()
		go giveUp()
		if err := b.Take(t.Context(), 5); err != nil || b.Used() != 10 {
			t.Errorf("got %v with %d in use", err, b.Used())
		}
	})
}

func TestSpareBytesLeaveMostOfTheBudget(t *testing.T) {
	b := New(800)
	if !b.TryTakeSpare(100) || b.TryTakeSpare(1) {
		t.Error("want exactly an eighth to be spare")
	}
	b.ReleaseSpare(100)
	if !b.TryTake(400) || b.TryTakeSpare(1) || b.Used() != 400 {
		t.Error("want nothing to be spare in a budget that is half spent")
	}
	if New(1 << 40).TryTakeSpare(maxSpareBytes + 1) {
		t.Error("a large budget spares too much")
	}
}

func TestTheSizeFollowsTheLowestMemoryLimit(t *testing.T) {
	const gib, none = 1 << 30, math.MaxInt64
	for name, test := range map[string]struct {
		files         map[string]string
		goLimit, want int64
	}{
		"nothing known": {nil, none, gib},
		"the machine":   {map[string]string{"proc/meminfo": "MemTotal:  8388608 kB\nMemFree: 1 kB\n"}, none, 4 * gib},
		"GOMEMLIMIT":    {map[string]string{"proc/meminfo": "MemTotal:  8388608 kB\n"}, gib, gib / 2},
		"very little":   {nil, 1 << 20, DefaultBytes},
		"a parent group": {map[string]string{
			"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max": "max\n", "sys/fs/cgroup/a/memory.max": "2147483648\n",
		}, none, gib},
		"a version 1 container": {map[string]string{
			"proc/self/cgroup": "5:cpu:/x\n4:memory:/docker/1\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "1073741824\n",
		}, none, gib / 2},
	} {
		root := fstest.MapFS{}
		for path, text := range test.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := halfOfMemory(root, test.goLimit); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}
