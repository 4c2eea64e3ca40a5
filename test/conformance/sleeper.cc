#include "sleeper.h"

#include <cerrno>
#include <cstring>
#include <poll.h>

Sleeper::Sleeper(const Rank &rank) : rank_(rank)
{
    CHECK_OK(ucp_worker_get_efd(rank.worker, &fd_));
}

bool Sleeper::arm(Where where) const
{
    const ucs_status_t status = ucp_worker_arm(rank_.worker);
    if (status != UCS_ERR_BUSY) {
        check_status(status, UCS_OK, "ucp_worker_arm", where);
    }
    return status == UCS_OK;
}

bool Sleeper::wakes_within(Clock::duration limit) const
{
    pollfd descriptor{fd_, POLLIN, 0};
    int count = 0;
    do {
        count = poll(&descriptor, 1, static_cast<int>(milliseconds(limit)));
    } while (count < 0 && errno == EINTR);
    CHECK(count == 0 || descriptor.revents == POLLIN);
    return count == 1;
}

void Sleeper::sleep(Where where)
{
    ++sleeps;
    check(wakes_within(10s * rank_.lane.slowdown), "the descriptor wakes", where);
}

void Sleeper::until(const Condition &holds, Where where)
{
    for (Patience patience(where); !holds(); patience.pause(true)) {
        if (!rank_.progress()) {
            before_arm();
            if (arm(where)) {
                after_arm();
                sleep(where);
            }
        }
    }
}

void Sleeper::settle(Where where) const
{
    // Longer than an acknowledgement is delayed.
    const Clock::duration quiet = 30ms * rank_.lane.slowdown;
    for (Patience patience(where); rank_.progress() || !arm(where) || wakes_within(quiet);) {
        patience.pause(true);
    }
}

void wait_until(const Node &node, const Condition &holds)
{
    while (!holds()) {
        if (!node.progress()) {
            CHECK_OK(ucp_worker_wait(node.worker));
        }
    }
}

void idle_until(const Condition &holds, Where where)
{
    for (Patience patience(where); !holds();) {
        patience.pause(false);
    }
}

Inbox::Inbox(Node &node, unsigned id)
    : id_(id), mailbox_(node, id, [this](const Letter &letter) {
          uint64_t number = 0;
          CHECK_EQ(letter.header.size(), sizeof(number));
          memcpy(&number, letter.header.data(), sizeof(number));
          CHECK_EQ(number, count++);
          return UCS_OK;
      })
{
}

ucs_status_ptr_t Inbox::send(const Endpoint &endpoint)
{
    const uint64_t number = sent_++;
    ucp_request_param_t param{};
    param.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    param.flags = UCP_AM_SEND_FLAG_COPY_HEADER;
    return ucp_am_send_nbx(endpoint.handle, id_, &number, sizeof(number), nullptr, 0, &param);
}

ucs_status_ptr_t send_word(const Endpoint &endpoint, const uint64_t &word)
{
    const ucp_request_param_t param{};
    return ucp_stream_send_nbx(endpoint.handle, &word, sizeof(word), &param);
}

ucs_status_ptr_t receive_word(const Endpoint &endpoint, uint64_t &word)
{
    size_t length = 0;
    ucp_request_param_t param{};
    param.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    param.flags = UCP_STREAM_RECV_FLAG_WAITALL;
    return ucp_stream_recv_nbx(endpoint.handle, &word, sizeof(word), &length, &param);
}

bool is_over(ucs_status_ptr_t operation)
{
    return !UCS_PTR_IS_PTR(operation) || ucp_request_check_status(operation) != UCS_INPROGRESS;
}
