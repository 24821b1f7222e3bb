/* The tracepoints and events of the server. Each is named SUBSYSTEM_EVENT. */
#pragma once

#undef TRACE_SYSTEM
#define TRACE_SYSTEM server
#include <ftrail.h>

enum verb {
    VERB_GET,
    VERB_PUT,
    VERB_OTHER,
};

struct request;

// clang-format off
/* A bare tracepoint: its callbacks get the request itself, and nothing outside the program sees it. */
DECLARE_TRACE(server_request_parsed,
    TP_PROTO(const struct request *request),
    TP_ARGS(request));

TRACE_DEFINE_ENUM(VERB_GET);
TRACE_DEFINE_ENUM(VERB_PUT);
TRACE_DEFINE_ENUM(VERB_OTHER);

/* An event: operators may come to rely on its name and its fields. */
TRACE_EVENT(server_reply,
    TP_PROTO(enum verb verb, const char *key, int status),
    TP_ARGS(verb, key, status),
    TP_STRUCT__entry(
        __field(enum verb, verb)
        __field(int, status)
        __string(key, key)
    ),
    TP_fast_assign(
        __entry->verb = verb;
        __entry->status = status;
        __assign_str(key);
    ),
    TP_printk("verb=%s key=%s status=%d",
              __print_symbolic(__entry->verb, {VERB_GET, "GET"}, {VERB_PUT, "PUT"}, {VERB_OTHER, "?"}),
              __get_str(key), __entry->status));

DECLARE_EVENT_CLASS(server_connection,
    TP_PROTO(int fd),
    TP_ARGS(fd),
    TP_STRUCT__entry(__field(int, fd)),
    TP_fast_assign(__entry->fd = fd;),
    TP_printk("fd=%d", __entry->fd));
DEFINE_EVENT(server_connection, server_accept, TP_PROTO(int fd), TP_ARGS(fd));
DEFINE_EVENT(server_connection, server_close, TP_PROTO(int fd), TP_ARGS(fd));
// clang-format on
