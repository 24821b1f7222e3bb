// One order in forty is large, and sleeps. Only a member of the request tells which.
#include <mutex>
#include <string>
#include <unistd.h>

#define TRACED __attribute__((noinline, used))

enum class Kind {
    Get,
    Put
};

struct Message {
    int id;
};

struct Request : Message {
    std::string path;
    Kind kind;
    struct {
        size_t len;
    } body;
    Request *next;
    std::mutex lock;
    char buffer[4096];
};

struct Shop {
    int port;
    TRACED void handle(const Request *req, const Message &origin, int *count)
    {
        *count += origin.id + port;
        if (req->body.len >= 65536)
            usleep(20000);
    }
};

int main()
{
    Shop shop{80};
    int count = 0;
    for (int id = 0; id < 400; id++) {
        Request request{};
        request.id = id;
        request.path = id % 3 ? "/cart" : "/pay";
        request.kind = id % 3 ? Kind::Get : Kind::Put;
        request.body.len = id % 40 == 7 ? 65536 + id - 7 : id * 7919 % 1000;
        shop.handle(&request, Message{5}, &count);
    }
}
