#include "hub/remote.h"

#include <ctype.h>
#include <curl/curl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "build_config.h"

enum { CONNECT_SECONDS = 15, STALL_SECONDS = 120, REDIRECT_LIMIT = 10, TOKEN_FILE_LIMIT = 65536 };

/* One file's body on its way to disk. */
typedef struct {
    const RemoteFile *file;
    const char *path;
    FILE *stream;
    int64_t done;
    bool began;
} Body;

struct Remote {
    CURL *curl;
    const RepoId *id;
    const Progress *progress;
    Path endpoint;
    bool has_token;
    char cause[CURL_ERROR_SIZE];
    /* Of the request under way. */
    char stage[320];
    Body *body; /* NULL when only headers are wanted */
    Error *error;
    bool stopped; /* by a callback, which has filled `error` */
};

static long last_status(const Remote *remote) {
    long status = 0;
    curl_easy_getinfo(remote->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

/* A header of the last response, or "". It lasts until the next header is asked for. */
static const char *last_header(const Remote *remote, const char *name) {
    struct curl_header *header;
    bool found = curl_easy_header(remote->curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK;
    return found ? header->value : "";
}

/* The same, from the earliest response in a chain of redirects that has it. */
static const char *first_header(const Remote *remote, const char *name) {
    struct curl_header *header;
    for (int hop = 0; hop <= REDIRECT_LIMIT; hop++)
        if (curl_easy_header(remote->curl, name, 0, CURLH_HEADER, hop, &header) == CURLHE_OK)
            return header->value;
    return "";
}

/* The number that starts `text`, or -1. */
static int64_t parse_size(const char *text) {
    return isdigit((unsigned char)text[0]) ? strtoll(text, NULL, 10) : -1;
}

static bool restart_body(Body *body, Error *error) {
    body->done = 0;
    return (fflush(body->stream) == 0 && ftruncate(fileno(body->stream), 0) == 0) ||
           error_system(error, body->path);
}

/* A server may ignore Range and send the whole file. */
static bool begin_body(const Remote *remote, Body *body) {
    body->began = true;
    if (last_status(remote) == 200)
        return restart_body(body, remote->error);
    const char *range = last_header(remote, "Content-Range");
    if (text_starts_with(range, "bytes ") && parse_size(range + strlen("bytes ")) == body->done)
        return true;
    return restart_body(body, remote->error) &&
           error_set(remote->error, "%s: the server sent the wrong part; try again",
                     body->file->name);
}

static bool store_bytes(const Remote *remote, const char *bytes, size_t count) {
    Body *body = remote->body;
    long status = last_status(remote);
    if (!body || (status != 200 && status != 206))
        return true; /* an error page */
    if (!body->began && !begin_body(remote, body))
        return false;
    if ((int64_t)count > body->file->size - body->done)
        return restart_body(body, remote->error) &&
               error_set(remote->error, "%s: the server sent more than its %" PRId64 " bytes",
                         body->file->name, body->file->size);
    body->done += count;
    return fwrite(bytes, 1, count, body->stream) == count ||
           error_system(remote->error, body->path);
}

static size_t on_bytes(char *bytes, size_t size, size_t count, void *context) {
    Remote *remote = context;
    remote->stopped = remote->stopped || !store_bytes(remote, bytes, size * count);
    return remote->stopped ? 0 : size * count;
}

static bool report(const Remote *remote) {
    const Body *body = remote->body;
    return body ? progress_step(remote->progress, remote->stage, body->done, body->file->size,
                                remote->error)
                : progress_poll(remote->progress, remote->error);
}

static int on_tick(void *context, curl_off_t expected, curl_off_t received, curl_off_t to_send,
                   curl_off_t sent) {
    (void)expected, (void)received, (void)to_send, (void)sent;
    Remote *remote = context;
    remote->stopped = remote->stopped || !report(remote);
    return remote->stopped;
}

/* libcurl keeps a bearer token from any other host, port or scheme that a redirect leads to. */
static bool use_token(Remote *remote, Error *error) {
    const char *given = hub_variable("HF_TOKEN");
    Path path;
    if (!given && !(hub_home_path(&path, "token", error) && path_exists(path.text)))
        return true;
    size_t size;
    char *text = given ? memory_printf(error, "%s", given)
                       : file_read(path.text, TOKEN_FILE_LIMIT, &size, error);
    if (!text)
        return false;
    char *rest;
    const char *token = strtok_r(text, " \t\r\n", &rest);
    remote->has_token = token != NULL;
    if (token) {
        curl_easy_setopt(remote->curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(remote->curl, CURLOPT_XOAUTH2_BEARER, token);
    }
    free(text);
    return true;
}

static bool configure(Remote *remote, Error *error) {
    const char *endpoint = hub_variable("HF_ENDPOINT");
    if (!path_format(&remote->endpoint, error, "%s",
                     endpoint ? endpoint : "https://huggingface.co"))
        return false;
    if (text_ends_with(remote->endpoint.text, "/"))
        *strrchr(remote->endpoint.text, '/') = '\0';
    CURL *curl = remote->curl = curl_easy_init();
    if (!curl)
        return error_set(error, "libcurl did not start");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "ptqlens/" PTQLENS_VERSION);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)REDIRECT_LIMIT);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, remote->cause);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, remote);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, remote);
    return use_token(remote, error);
}

Remote *remote_open(const RepoId *id, const Progress *progress, Error *error) {
    Remote *remote = memory_new(1, sizeof *remote, error);
    if (!remote)
        return NULL;
    remote->id = id;
    remote->progress = progress;
    if (configure(remote, error))
        return remote;
    remote_free(remote);
    return NULL;
}

void remote_free(Remote *remote) {
    if (remote)
        curl_easy_cleanup(remote->curl);
    free(remote);
}

static bool set_url(Remote *remote, const char *revision, const char *name, Error *error) {
    char *parts[] = {curl_easy_escape(remote->curl, revision, 0),
                     curl_easy_escape(remote->curl, name, 0)};
    Path url;
    bool ok = ((parts[0] && parts[1]) || error_set(error, "out of memory")) &&
              path_format(&url, error, "%s/%s/%s/resolve/%s/%s", remote->endpoint.text,
                          remote->id->owner, remote->id->name, parts[0], parts[1]);
    if (ok)
        curl_easy_setopt(remote->curl, CURLOPT_URL, url.text);
    curl_free(parts[0]);
    curl_free(parts[1]);
    return ok;
}

/* True if a whole response came, whatever its status. */
static bool request(Remote *remote, const char *revision, const char *name, Body *body,
                    Error *error) {
    if (!set_url(remote, revision, name, error))
        return false;
    char range[32];
    text_format(range, sizeof range, "%" PRId64 "-", body ? body->done : 0);
    curl_easy_setopt(remote->curl, CURLOPT_RANGE, body && body->done > 0 ? range : NULL);
    curl_easy_setopt(remote->curl, body ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
    text_format(remote->stage, sizeof remote->stage, "downloading %s", name);
    remote->body = body;
    remote->error = error;
    remote->stopped = false;
    CURLcode code = curl_easy_perform(remote->curl);
    bool ok = !remote->stopped && code == CURLE_OK && report(remote);
    remote->body = NULL;
    if (remote->stopped || code == CURLE_OK)
        return ok;
    const char *cause = remote->cause[0] ? remote->cause : curl_easy_strerror(code);
    if (body && body->began)
        return error_set(error, "%s: the download broke off (%s); run again to resume it", name,
                         cause);
    return error_set(error, "cannot reach the Hub for %s (%s); check the network%s", name, cause,
                     hub_variable("HF_ENDPOINT") ? " and HF_ENDPOINT" : "");
}

/* The Hub answers a misspelt id as it does a private one, to keep private names secret. */
static bool explain_refusal(const Remote *remote, const char *name, Error *error) {
    long status = last_status(remote);
    const char *code = last_header(remote, "X-Error-Code");
    const char *advice = remote->has_token ? "check that your token may read it" : "set HF_TOKEN";
    if (strcmp(code, "GatedRepo") == 0)
        return error_set(error, "the model is gated; accept its terms on its Hub page and %s",
                         advice);
    if (strcmp(code, "RevisionNotFound") == 0)
        return error_set(error, "the model has no revision %s", remote->id->revision);
    if (strcmp(code, "RepoNotFound") == 0 || status == 401 || status == 403)
        return error_set(error,
                         "no such model on the Hub, or no access (HTTP %ld for %s); check the "
                         "spelling, or if it is private, %s",
                         status, name, advice);
    return error_set(error, "%s: the Hub answered HTTP %ld%s", name, status,
                     status == 429 || status >= 500 ? "; try again later" : "");
}

/* W/"abc" and "abc" both name the blob abc. */
static bool take_etag(RemoteFile *file, const char *text) {
    text += text_starts_with(text, "W/") ? 2 : 0;
    text += text[0] == '"';
    size_t length = strcspn(text, "\"");
    if (length >= sizeof file->etag)
        return false;
    memcpy(file->etag, text, length);
    return path_is_plain_name(file->etag);
}

bool remote_describe(Remote *remote, const char *revision, const char *name, RemoteFile *file,
                     Error *error) {
    *file = (RemoteFile){.name = name};
    if (!request(remote, revision, name, NULL, error))
        return false;
    /* A large file lies on another host, whose ETag is not the blob's name and whose signed link
     * need not allow HEAD. The Hub describes it in the redirect. */
    file->size = parse_size(first_header(remote, "X-Linked-Size"));
    if (file->size < 0 && last_status(remote) != 200) {
        const char *code = last_header(remote, "X-Error-Code");
        return (last_status(remote) == 404 && (!code[0] || strcmp(code, "EntryNotFound") == 0)) ||
               explain_refusal(remote, name, error);
    }
    if (file->size < 0)
        file->size = parse_size(last_header(remote, "Content-Length"));
    text_format(file->commit, sizeof file->commit, "%s", first_header(remote, "X-Repo-Commit"));
    const char *etag = first_header(remote, "X-Linked-Etag");
    file->exists = take_etag(file, etag[0] ? etag : last_header(remote, "ETag")) && file->size >= 0;
    return file->exists || error_set(error, "%s: the server gave no usable ETag and size", name);
}

static bool complete_body(Remote *remote, const char *commit, Body *body, Error *error) {
    const RemoteFile *file = body->file;
    struct stat status;
    if (fstat(fileno(body->stream), &status) != 0)
        return error_system(error, body->path);
    body->done = status.st_size;
    if (body->done > file->size && !restart_body(body, error))
        return false;
    if (body->done < file->size) {
        if (!request(remote, commit, file->name, body, error))
            return false;
        if (last_status(remote) != 200 && last_status(remote) != 206)
            return explain_refusal(remote, file->name, error);
    }
    if (body->done != file->size)
        return error_set(error, "%s: got %" PRId64 " of %" PRId64 " bytes; run again to resume it",
                         file->name, body->done, file->size);
    return (fflush(body->stream) == 0 && fsync(fileno(body->stream)) == 0) ||
           error_system(error, body->path);
}

bool remote_download(Remote *remote, const char *commit, const RemoteFile *file,
                     const char *partial, Error *error) {
    Body body = {.file = file, .path = partial, .stream = fopen(partial, "abe")};
    if (!body.stream)
        return error_system(error, partial);
    bool ok = complete_body(remote, commit, &body, error);
    fclose(body.stream);
    return ok;
}
