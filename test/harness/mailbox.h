// Handlers of active messages.
#ifndef TEST_HARNESS_MAILBOX_H
#define TEST_HARNESS_MAILBOX_H

#include "node.h"

#include <functional>

// What a handler was given.
struct Letter {
    std::string header;
    void *data;
    size_t length;
    bool is_rendezvous;
    ucp_ep_h reply_ep; // NULL unless the sender asked for one.
};

// Is the handler of one id while it exists. Unless told otherwise, it keeps every message.
class Mailbox
{
  public:
    using Handler = std::function<ucs_status_t(const Letter &)>;

    Mailbox(Node &node, unsigned id, Handler handler = nullptr);
    Mailbox(const Mailbox &) = delete;
    Mailbox &operator=(const Mailbox &) = delete;
    ~Mailbox();

    // Waits for the oldest message that is kept. The caller must receive or release its data.
    Letter next(Where where = Where());
    // Waits for one that came with its data, checks that, and releases it.
    Letter check_next(size_t length, uint64_t seed, Where where = Where());

    size_t calls = 0;

  private:
    void install(ucp_am_recv_callback_t callback);

    Node &node_;
    unsigned id_;
    Handler handler_;
    std::vector<Letter> kept_; // Unlike a deque, it stops allocating.
};

#endif
