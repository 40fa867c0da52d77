/* This program's use of the cache: its limit, its claims and its turns. */
#include "base/cache_private.h"

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "base/cache_lock.h"
#include "base/memory.h"
#include "base/text.h"

/* The folder is counted at the first entry above FIRST_ALLOWANCE, and again when the limit or a
 * share of it has been added. A checkpoint's hash is smaller, and so cannot evict the calibration
 * that it is about to name. */
enum { FIRST_ALLOWANCE = 512, RECOUNT_SHARE = 64, WAIT_NANOSECONDS = 50000000 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct {
    size_t users, limit;
    size_t allowance; /* bytes that may be added before the next count */
    size_t files;     /* begun so far */
    int locks;
    char writer[17];
} use = {.limit = CACHE_DEFAULT_LIMIT, .locks = -1};

static void drop_claims(void) {
    if (use.locks >= 0)
        close(use.locks);
    use.locks = -1;
}

void cache_enter(size_t limit) {
    pthread_mutex_lock(&mutex);
    use.users++;
    use.limit = limit;
    use.allowance = FIRST_ALLOWANCE;
    pthread_mutex_unlock(&mutex);
}

void cache_leave(void) {
    pthread_mutex_lock(&mutex);
    if (--use.users == 0)
        drop_claims();
    pthread_mutex_unlock(&mutex);
}

size_t cache_limit(void) {
    pthread_mutex_lock(&mutex);
    size_t limit = use.limit;
    pthread_mutex_unlock(&mutex);
    return limit;
}

void shelf_claim(const Shelf *shelf) {
    pthread_mutex_lock(&mutex);
    if (!use.writer[0]) {
        /* A process id alone may repeat on another machine. */
        uint64_t writer;
        if (getentropy(&writer, sizeof writer) != 0)
            writer = (uint64_t)getpid();
        text_format(use.writer, sizeof use.writer, "%016llx", (unsigned long long)writer);
    }
    if (!locks_are_of(use.locks, shelf->folder.text)) {
        drop_claims();
        use.locks = locks_open(shelf->folder.text);
        lock_share(use.locks, use.writer);
    }
    lock_share(use.locks, shelf->key.text);
    pthread_mutex_unlock(&mutex);
}

EntryName cache_admit(const Shelf *shelf, size_t size) {
    shelf_claim(shelf);
    pthread_mutex_lock(&mutex);
    if (size <= use.allowance) {
        use.allowance -= size;
    } else {
        size_t keep = use.limit - size_min(size, use.limit);
        size_t kept = cache_trim(shelf->folder.text, keep);
        use.allowance = size_min(use.limit / RECOUNT_SHARE, kept <= keep ? keep - kept : SIZE_MAX);
    }
    EntryName name;
    text_format(name.text, sizeof name.text, CACHE_UNFINISHED "%s-%zu", use.writer, use.files++);
    pthread_mutex_unlock(&mutex);
    return name;
}

bool shelf_take_turn(const Shelf *shelf, Turn *turn, const char *waiting, const Progress *progress,
                     Error *error) {
    turn->locks = -1;
    if (!path_make_folder(shelf->folder.text, error))
        return false;
    shelf_claim(shelf);
    turn->locks = locks_open(shelf->folder.text);
    Hash name = hash_extend_text(shelf->key, "turn");
    LockOutcome outcome = lock_try(turn->locks, name.text);
    if (outcome == LOCK_BUSY)
        progress_notice(progress, "%s", waiting);
    for (; outcome == LOCK_BUSY; outcome = lock_try(turn->locks, name.text)) {
        if (!progress_step(progress, waiting, 0, 0, error)) {
            turn_end(turn);
            return false;
        }
        nanosleep(&(struct timespec){.tv_nsec = WAIT_NANOSECONDS}, NULL);
    }
    if (outcome == LOCK_UNAVAILABLE)
        progress_notice(progress, "%s: cannot lock the cache, so others may repeat this work",
                        shelf->folder.text);
    return true;
}

void turn_end(Turn *turn) {
    if (turn->locks >= 0)
        close(turn->locks);
    turn->locks = -1;
}
