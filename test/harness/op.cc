#include "op.h"

#include "region.h"

#include <cstring>

// The operation whose starting call this thread is inside.
static thread_local const Op *starting;

Op::Op(uint32_t op_flags, Where where) : created_at_(where)
{
    param.op_attr_mask = op_flags | UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                         UCP_OP_ATTR_FIELD_DATATYPE;
    param.user_data = this;
}

Op::~Op()
{
    check(node_ == nullptr || done(), "the operation is done when the case drops it", created_at_);
    if (request_ != nullptr) {
        ucp_request_free(request_);
    }
}

const ucp_request_param_t *Op::prepare_send(Node &node, ucp_datatype_t type)
{
    node_ = &node;
    starting = this;
    param.datatype = type;
    param.cb.send = [](void *, ucs_status_t status, void *user_data) {
        auto *op = static_cast<Op *>(user_data);
        check(starting != op, "no callback before the call returns", op->created_at_);
        op->completed(status);
    };
    return &param;
}

const ucp_request_param_t *Op::prepare_recv(Node &node, ucp_datatype_t type)
{
    node_ = &node;
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_RECV_INFO;
    param.datatype = type;
    param.recv_info.tag_info = &info;
    param.cb.recv = [](void *, ucs_status_t status, const ucp_tag_recv_info_t *received,
                       void *user_data) {
        auto *op = static_cast<Op *>(user_data);
        if (received == nullptr) {
            fail("the receive callback got no information", op->created_at_);
        }
        op->info = *received;
        op->completed(status);
    };
    return &param;
}

const ucp_request_param_t *Op::prepare_with_length(Node &node, ucp_datatype_t type)
{
    prepare_send(node, type);
    param.cb.recv_stream = [](void *, ucs_status_t status, size_t length, void *user_data) {
        auto *op = static_cast<Op *>(user_data);
        check(starting != op, "no callback before the call returns", op->created_at_);
        op->info.length = length;
        op->completed(status);
    };
    return &param;
}

void Op::set_flags(uint32_t flags)
{
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    param.flags = flags;
}

Op &Op::started(ucs_status_ptr_t result)
{
    starting = nullptr;
    if (UCS_PTR_IS_PTR(result)) {
        request_ = result;
        check_equal(static_cast<RequestArea *>(result)->magic, RequestArea::MAGIC,
                    "the client's part of the request", created_at_);
    } else {
        check_equal(callbacks_, 0, "the number of callbacks without a request", created_at_);
        status_ = UCS_PTR_STATUS(result);
        check(done(), "a call without a request gives a final status", created_at_);
    }
    return *this;
}

void Op::completed(ucs_status_t status)
{
    check_user_thread();
    check(++callbacks_ == 1 && !done(), "one completion per operation", created_at_);
    check(status != UCS_INPROGRESS, "a callback gives a final status", created_at_);
    status_ = status;
}

Op &Op::send(Endpoint &endpoint, Data data, ucp_tag_t tag)
{
    return started(ucp_tag_send_nbx(endpoint.handle, data.buffer, data.count, tag,
                                    prepare_send(*endpoint.node, data.type)));
}

Op &Op::send_sync(Endpoint &endpoint, Data data, ucp_tag_t tag)
{
    return started(ucp_tag_send_sync_nbx(endpoint.handle, data.buffer, data.count, tag,
                                         prepare_send(*endpoint.node, data.type)));
}

Op &Op::recv(Node &node, Data data, ucp_tag_t tag, ucp_tag_t mask)
{
    return started(ucp_tag_recv_nbx(node.worker, data.buffer, data.count, tag, mask,
                                    prepare_recv(node, data.type)));
}

Op &Op::recv_probed(Node &node, Data data, ucp_tag_message_h message)
{
    return started(ucp_tag_msg_recv_nbx(node.worker, data.buffer, data.count, message,
                                        prepare_recv(node, data.type)));
}

Op &Op::am_send(Endpoint &endpoint, unsigned id, const std::string &header, Data data,
                uint32_t flags)
{
    // The header is the caller's again as soon as the call returns.
    std::string copy = header;
    set_flags(flags | UCP_AM_SEND_FLAG_COPY_HEADER);
    started(ucp_am_send_nbx(endpoint.handle, id, copy.data(), copy.size(), data.buffer, data.count,
                            prepare_send(*endpoint.node, data.type)));
    explicit_bzero(copy.data(), copy.size());
    return *this;
}

Op &Op::am_recv(Node &node, void *descriptor, Data data)
{
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_RECV_INFO;
    param.recv_info.length = &info.length;
    return started(ucp_am_recv_data_nbx(node.worker, descriptor, data.buffer, data.count,
                                        prepare_with_length(node, data.type)));
}

Op &Op::stream_recv(Endpoint &endpoint, Data data, uint32_t flags)
{
    set_flags(flags);
    return started(ucp_stream_recv_nbx(endpoint.handle, data.buffer, data.count, &info.length,
                                       prepare_with_length(*endpoint.node, data.type)));
}

Op &Op::stream_send(Endpoint &endpoint, Data data)
{
    return started(ucp_stream_send_nbx(endpoint.handle, data.buffer, data.count,
                                       prepare_send(*endpoint.node, data.type)));
}

Op &Op::put(const Remote &remote, size_t offset, Data data)
{
    return started(ucp_put_nbx(remote.endpoint.handle, data.buffer, data.count,
                               remote.address + offset, remote.rkey,
                               prepare_send(*remote.endpoint.node, data.type)));
}

Op &Op::get(const Remote &remote, size_t offset, Data data)
{
    return started(ucp_get_nbx(remote.endpoint.handle, data.buffer, data.count,
                               remote.address + offset, remote.rkey,
                               prepare_send(*remote.endpoint.node, data.type)));
}

Op &Op::atomic(const Remote &remote, size_t offset, ucp_atomic_op_t opcode, Data operand,
               void *reply)
{
    if (reply != nullptr) {
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_REPLY_BUFFER;
        param.reply_buffer = reply;
    }
    return started(ucp_atomic_op_nbx(
        remote.endpoint.handle, opcode, operand.buffer, 1, remote.address + offset, remote.rkey,
        prepare_send(*remote.endpoint.node, ucp_dt_make_contig(operand.count))));
}

Op &Op::flush(Endpoint &endpoint)
{
    return started(ucp_ep_flush_nbx(endpoint.handle, prepare_send(*endpoint.node, Data().type)));
}

Op &Op::flush(Node &node)
{
    return started(ucp_worker_flush_nbx(node.worker, prepare_send(node, Data().type)));
}

Op &Op::close(Endpoint &endpoint, uint32_t close_flags)
{
    set_flags(close_flags);
    started(ucp_ep_close_nbx(endpoint.handle, prepare_send(*endpoint.node, Data().type)));
    endpoint.handle = nullptr;
    return *this;
}

void Op::cancel() const
{
    ucp_request_cancel(node_->worker, request_);
}

ucs_status_t Op::wait(Where where)
{
    node_->progress_until([this] { return done(); }, where);
    if (request_ != nullptr) {
        check_status(ucp_request_check_status(request_), status_, "ucp_request_check_status",
                     where);
        ucp_request_free(request_);
        request_ = nullptr;
    }
    return status_;
}

void Op::succeeds(Where where)
{
    fails(UCS_OK, where);
}

void Op::fails(ucs_status_t status, Where where)
{
    check_status(wait(where), status, "the operation", where);
}

void Op::receives(ucp_tag_t tag, size_t length, Where where)
{
    succeeds(where);
    check_equal(info.sender_tag, tag, "the received tag", where);
    check_equal(info.length, length, "the received length", where);
}

void Op::is_refused(ucs_status_t status, Where where)
{
    check(!has_request(), "the call is refused at once", where);
    fails(status, where);
}

void all_succeed(std::deque<Op> &ops, Where where)
{
    for (Op &op : ops) {
        op.succeeds(where);
    }
}

ucs_status_t wait_for(const Node &node, ucs_status_ptr_t result, Where where)
{
    if (!UCS_PTR_IS_PTR(result)) {
        return UCS_PTR_STATUS(result);
    }
    node.progress_until([&] { return ucp_request_check_status(result) != UCS_INPROGRESS; }, where);
    const ucs_status_t status = ucp_request_check_status(result);
    ucp_request_free(result);
    return status;
}

void send_checked(Endpoint &endpoint, size_t size, ucp_tag_t tag, Where where)
{
    const Buffer buffer(size, tag);
    Op(0, where).send(endpoint, buffer, tag).succeeds(where);
    // The buffer is the user's again: a library that still reads it sends wrong bytes.
    buffer.fill(BLANK);
}

void recv_checked(Node &node, size_t size, ucp_tag_t tag, Where where)
{
    const Buffer buffer(size);
    Op(0, where).recv(node, buffer, tag).receives(tag, size, where);
    buffer.check(tag, where);
}
