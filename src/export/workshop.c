#include "export/workshop.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define RANDOM_PART "XXXXXX"
#define REPLACED "old"

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void remove_tree(const char *path) {
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* -1 if another program has it, or the file system has no such locks. */
static int lock_folder(const char *path) {
    int lock = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) == 0)
        return lock;
    close(lock);
    return -1;
}

/* One that was killed between the two moves holds the only copy of what it replaced, and stays. */
static void remove_abandoned(const Path *pattern) {
    Path copy = *pattern, path;
    Error ignored;
    const char *parent = dirname(copy.text), *name = path_name(pattern->text);
    DIR *listing = opendir(parent);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        bool matches = strlen(entry->d_name) == strlen(name) &&
                       strncmp(entry->d_name, name, strlen(name) - strlen(RANDOM_PART)) == 0;
        int lock = matches && path_format(&path, &ignored, "%s/%s", parent, entry->d_name)
                       ? lock_folder(path.text)
                       : -1;
        if (lock < 0)
            continue;
        if (faccessat(lock, REPLACED, F_OK, 0) != 0)
            remove_tree(path.text);
        close(lock);
    }
    closedir(listing);
}

bool workshop_open(Workshop *workshop, const char *destination, Error *error) {
    int length = (int)strlen(destination);
    while (length > 1 && destination[length - 1] == '/')
        length--;
    if (!path_format(&workshop->folder, error, "%.*s.partial-" RANDOM_PART, length, destination))
        return false;
    remove_abandoned(&workshop->folder);
    if (!mkdtemp(workshop->folder.text))
        return error_system(error, destination);
    workshop->lock = lock_folder(workshop->folder.text);
    if (path_format(&workshop->product, error, "%s/new", workshop->folder.text))
        return true;
    workshop_close(workshop);
    return false;
}

bool workshop_deliver(const Workshop *workshop, const char *destination, Error *error) {
    if (!path_exists(destination) || !path_is_folder(workshop->product.text))
        return rename(workshop->product.text, destination) == 0 || error_system(error, destination);
    if (renameat2(AT_FDCWD, workshop->product.text, AT_FDCWD, destination, RENAME_EXCHANGE) == 0)
        return true;
    /* Network file systems cannot swap. */
    Path old;
    if (!path_format(&old, error, "%s/" REPLACED, workshop->folder.text) ||
        (rename(destination, old.text) != 0 && !error_system(error, destination)))
        return false;
    if (rename(workshop->product.text, destination) == 0)
        return true;
    error_system(error, destination);
    rename(old.text, destination);
    return false;
}

void workshop_close(Workshop *workshop) {
    remove_tree(workshop->folder.text);
    if (workshop->lock >= 0)
        close(workshop->lock);
}
