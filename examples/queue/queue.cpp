// One thread queues 200 requests for a worker. Every twentieth takes long, and holds up those behind it.
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

using namespace std::chrono_literals;

struct Request {
    int id;
    enum Kind {
        GET,
        PUT
    } kind;
};

class Queue
{
  public:
    [[gnu::noinline]] void push(Request *request)
    {
        std::lock_guard lock(mutex);
        waiting.push_back(request);
        is_ready.notify_one();
    }

    Request *pop()
    {
        std::unique_lock lock(mutex);
        is_ready.wait(lock, [this] { return !waiting.empty(); });
        Request *request = waiting.front();
        waiting.pop_front();
        return request;
    }

  private:
    std::mutex mutex;
    std::condition_variable is_ready;
    std::deque<Request *> waiting;
};

[[gnu::noinline]] void handle(Request *request)
{
    std::this_thread::sleep_for(request->kind == Request::PUT ? 3000us : 100us);
    delete request;
}

int main()
{
    constexpr int count = 200;
    Queue queue;
    std::thread worker([&queue] {
        for (int i = 0; i < count; i++)
            handle(queue.pop());
    });
    for (int id = 0; id < count; id++) {
        queue.push(new Request{id, id % 20 ? Request::GET : Request::PUT});
        std::this_thread::sleep_for(500us);
    }
    worker.join();
}
