// One non-blocking operation, from its start to its completion:
//
//   Op().send(peer, buffer, tag).succeeds();
//
// Every Op also checks the rules of callbacks: one call per request and none without a request, on
// the user's thread, and for anything but a tag receive not before the starting call has returned.
#ifndef TEST_HARNESS_OP_H
#define TEST_HARNESS_OP_H

#include "buffer.h"
#include "node.h"

#include <atomic>

constexpr ucp_tag_t EXACT = ~ucp_tag_t{0};
constexpr ucp_tag_t ANY = 0;

class Remote;

class Op
{
  public:
    explicit Op(uint32_t op_flags = 0, Where where = Where());
    Op(const Op &) = delete;
    Op &operator=(const Op &) = delete;
    ~Op();

    Op &send(Endpoint &endpoint, Data data, ucp_tag_t tag);
    Op &send_sync(Endpoint &endpoint, Data data, ucp_tag_t tag);
    Op &recv(Node &node, Data data, ucp_tag_t tag, ucp_tag_t mask = EXACT);
    Op &recv_probed(Node &node, Data data, ucp_tag_message_h message);
    Op &am_send(Endpoint &endpoint, unsigned id, const std::string &header, Data data,
                uint32_t flags = 0);
    // These two leave the length in `info`.
    Op &am_recv(Node &node, void *descriptor, Data data);
    Op &stream_recv(Endpoint &endpoint, Data data, uint32_t flags = UCP_STREAM_RECV_FLAG_WAITALL);
    Op &stream_send(Endpoint &endpoint, Data data);
    Op &put(const Remote &remote, size_t offset, Data data);
    Op &get(const Remote &remote, size_t offset, Data data);
    // The operand's size is the atomic's width. With a reply buffer, the atomic fetches.
    Op &atomic(const Remote &remote, size_t offset, ucp_atomic_op_t opcode, Data operand,
               void *reply = nullptr);
    Op &flush(Endpoint &endpoint);
    Op &flush(Node &node);
    Op &close(Endpoint &endpoint, uint32_t close_flags = 0);

    // Whether the starting call returned a request, rather than a result.
    bool has_request() const
    {
        return request_ != nullptr;
    }
    void *request() const
    {
        return request_;
    }
    bool done() const
    {
        return status_ != UCS_INPROGRESS;
    }
    void cancel() const;

    // These progress the worker until the operation is done.
    ucs_status_t wait(Where where = Where());
    void succeeds(Where where = Where());
    void fails(ucs_status_t status, Where where = Where());
    void receives(ucp_tag_t tag, size_t length, Where where = Where());

    // The starting call itself must have returned this error.
    void is_refused(ucs_status_t status, Where where = Where());

    ucp_request_param_t param{};
    ucp_tag_recv_info_t info{};

  private:
    const ucp_request_param_t *prepare_send(Node &node, ucp_datatype_t type);
    const ucp_request_param_t *prepare_recv(Node &node, ucp_datatype_t type);
    const ucp_request_param_t *prepare_with_length(Node &node, ucp_datatype_t type);
    void set_flags(uint32_t flags);
    Op &started(ucs_status_ptr_t result);
    void completed(ucs_status_t status);

    Where created_at_;
    Node *node_ = nullptr;
    void *request_ = nullptr;
    std::atomic<unsigned> callbacks_{0};
    std::atomic<ucs_status_t> status_{UCS_INPROGRESS};
};

void all_succeed(std::deque<Op> &ops, Where where = Where());

// Waits for what any other non-blocking call returned, frees it, and gives its status.
ucs_status_t wait_for(const Node &node, ucs_status_ptr_t result, Where where = Where());

// Blocking transfers of `size` bytes whose pattern is seeded by the tag.
void send_checked(Endpoint &endpoint, size_t size, ucp_tag_t tag, Where where = Where());
void recv_checked(Node &node, size_t size, ucp_tag_t tag, Where where = Where());

#endif
