#include "mock_hub.h"

#include "support.h"

#include <arpa/inet.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"

typedef struct {
    int socket;
    char text[2048], path[512];
    bool is_head;
} Request;

static void reply(const Request *request, int status, const char *headers, const char *body,
                  size_t announced, size_t sent) {
    dprintf(request->socket,
            "HTTP/1.1 %d X\r\nConnection: close\r\nContent-Length: %zu\r\n%s\r\n%.*s", status,
            announced, headers, request->is_head ? 0 : (int)sent, body);
}

static void refuse(const Request *request, int status, const char *code) {
    char header[64];
    text_format(header, sizeof header, "X-Error-Code: %s\r\n", code);
    reply(request, status, header, "sorry", 5, 5);
}

static const MockFile *find_file(const MockHub *hub, const Request *request) {
    for (size_t i = 0; i < COUNT_OF(hub->files); i++)
        if (hub->files[i].name && strcmp(hub->files[i].name, path_name(request->path)) == 0)
            return &hub->files[i];
    return NULL;
}

static void serve_storage(MockHub *hub, const Request *request) {
    hub->tokens_at_storage += strcasestr(request->text, "Authorization") != NULL;
    const MockFile *file = find_file(hub, request);
    if (!file || request->is_head || hub->fault == MOCK_FAILS) {
        refuse(request, request->is_head ? 403 : 503, "Storage");
        return;
    }
    const char *range = strstr(request->text, "Range: bytes=");
    bool partial = range && hub->fault != MOCK_IGNORES_RANGE;
    size_t size = strlen(file->content);
    size_t start = partial ? strtoul(strchr(range, '=') + 1, NULL, 10) : 0;
    start -= partial && hub->fault == MOCK_WRONG_RANGE;
    char header[80] = "", body[256];
    if (partial)
        text_format(header, sizeof header, "Content-Range: bytes %zu-%zu/%zu\r\n", start, size - 1,
                    size);
    size_t whole = strlen(text_format(body, sizeof body, "%s%s", file->content + start,
                                      hub->fault == MOCK_SENDS_MORE ? "!" : ""));
    size_t sent =
        hub->fault == MOCK_BREAKS_OFF || hub->fault == MOCK_ENDS_EARLY ? whole / 2 : whole;
    hub->weight_bytes += sent;
    reply(request, partial ? 206 : 200, header, body, hub->fault == MOCK_ENDS_EARLY ? sent : whole,
          sent);
}

static void serve_file(const MockHub *hub, const Request *request, const MockFile *file) {
    char etag[128], headers[1024];
    text_format(etag, sizeof etag, "etag-%s", file->name);
    const char *shown = hub->etag ? hub->etag : etag;
    const char *commit = hub->commit ? hub->commit : MOCK_COMMIT;
    size_t size = strlen(file->content);
    if (text_starts_with(request->path, "/moved/")) {
        text_format(headers, sizeof headers, "ETag: W/\"%s\"\r\n", shown);
        reply(request, 200, headers, file->content, size, size);
        return;
    }
    if (text_ends_with(file->name, ".safetensors"))
        text_format(headers, sizeof headers,
                    "X-Repo-Commit: %s\r\nX-Linked-Etag: \"%s\"\r\nX-Linked-Size: %zu\r\n"
                    "Location: %s/%s\r\n",
                    commit, shown, size, hub->urls[MOCK_STORAGE], file->name);
    else
        text_format(headers, sizeof headers, "X-Repo-Commit: %s\r\nLocation: /moved/%s\r\n", commit,
                    file->name);
    reply(request, 302, headers, "moved", 5, 5);
}

static void serve_hub(MockHub *hub, const Request *request) {
    const char *path = request->path;
    bool moved = text_starts_with(path, "/moved/");
    bool unpinned = strstr(path, "/resolve/main/") || strstr(path, "/resolve/refs%2Fpr%2F7/");
    hub->unpinned_requests += unpinned;
    char bearer[128];
    text_format(bearer, sizeof bearer, "Authorization: Bearer %s\r\n",
                hub->token ? hub->token : "");
    const MockFile *file = find_file(hub, request);
    if (!moved && !text_starts_with(path, "/org/model/resolve/"))
        refuse(request, 401, "RepoNotFound");
    else if (hub->token && !strstr(request->text, bearer))
        refuse(request, 401, "GatedRepo");
    else if (!moved && !unpinned && !strstr(path, "/resolve/" MOCK_COMMIT "/"))
        refuse(request, 404, "RevisionNotFound");
    else if (!file)
        refuse(request, 404, "EntryNotFound");
    else
        serve_file(hub, request, file);
}

static bool read_request(Request *request) {
    for (size_t used = 0; !strstr(request->text, "\r\n\r\n");) {
        ssize_t got = read(request->socket, request->text + used, sizeof request->text - 1 - used);
        if (got <= 0)
            return false;
        used += got;
    }
    request->is_head = text_starts_with(request->text, "HEAD");
    return sscanf(request->text, "%*s %511s", request->path) == 1;
}

static void *serve(void *context) {
    MockHub *hub = context;
    struct pollfd hosts[] = {{hub->sockets[MOCK_HUB], POLLIN, 0},
                             {hub->sockets[MOCK_STORAGE], POLLIN, 0}};
    while (poll(hosts, COUNT_OF(hosts), -1) > 0) {
        int host = hosts[MOCK_HUB].revents ? MOCK_HUB : MOCK_STORAGE;
        Request request = {.socket = accept(hosts[host].fd, NULL, NULL)};
        if (request.socket < 0)
            break;
        hub->requests++;
        if (read_request(&request))
            (host == MOCK_HUB ? serve_hub : serve_storage)(hub, &request);
        close(request.socket);
    }
    return NULL;
}

void mock_hub_start(MockHub *hub) {
    signal(SIGPIPE, SIG_IGN);
    for (int i = MOCK_HUB; i <= MOCK_CLOSED; i++) {
        struct sockaddr_in address = {.sin_family = AF_INET,
                                      .sin_addr.s_addr = htonl(INADDR_LOOPBACK + i)};
        socklen_t size = sizeof address;
        hub->sockets[i] = socket(AF_INET, SOCK_STREAM, 0);
        assert_int_equal(bind(hub->sockets[i], (struct sockaddr *)&address, size), 0);
        assert_int_equal(getsockname(hub->sockets[i], (struct sockaddr *)&address, &size), 0);
        if (i != MOCK_CLOSED)
            assert_int_equal(listen(hub->sockets[i], 8), 0);
        text_format(hub->urls[i], sizeof hub->urls[i], "http://127.0.0.%d:%d", 1 + i,
                    ntohs(address.sin_port));
    }
    assert_int_equal(pthread_create(&hub->thread, NULL, serve, hub), 0);
}

void mock_hub_stop(MockHub *hub) {
    shutdown(hub->sockets[MOCK_HUB], SHUT_RDWR);
    pthread_join(hub->thread, NULL);
    for (size_t i = 0; i < COUNT_OF(hub->sockets); i++)
        close(hub->sockets[i]);
}
