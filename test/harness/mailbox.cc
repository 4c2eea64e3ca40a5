#include "mailbox.h"

#include "buffer.h"

Mailbox::Mailbox(Node &node, unsigned id, Handler handler)
    : node_(node), id_(id), handler_(std::move(handler))
{
    install([](void *arg, const void *header, size_t header_length, void *data, size_t length,
               const ucp_am_recv_param_t *param) {
        auto &self = *static_cast<Mailbox *>(arg);
        const bool is_rendezvous = (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0;
        const bool has_reply_ep = (param->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP) != 0;
        const Letter letter = {{static_cast<const char *>(header), header_length},
                               data,
                               length,
                               is_rendezvous,
                               has_reply_ep ? param->reply_ep : nullptr};
        check_user_thread();
        CHECK(is_rendezvous != ((param->recv_attr & UCP_AM_RECV_ATTR_FLAG_DATA) != 0));
        ++self.calls;
        const ucs_status_t status = self.handler_ ? self.handler_(letter) : UCS_INPROGRESS;
        if (status == UCS_INPROGRESS) {
            self.kept_.push_back(letter);
        }
        return status;
    });
}

Mailbox::~Mailbox()
{
    if (node_.worker != nullptr) {
        install(nullptr);
    }
}

void Mailbox::install(ucp_am_recv_callback_t callback)
{
    ucp_am_handler_param_t param{};
    param.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                       UCP_AM_HANDLER_PARAM_FIELD_ARG;
    param.id = id_;
    param.cb = callback;
    param.arg = this;
    CHECK_OK(ucp_worker_set_am_recv_handler(node_.worker, &param));
}

Letter Mailbox::next(Where where)
{
    node_.progress_until([this] { return !kept_.empty(); }, where);
    Letter letter = std::move(kept_.front());
    kept_.erase(kept_.begin());
    return letter;
}

Letter Mailbox::check_next(size_t length, uint64_t seed, Where where)
{
    Letter letter = next(where);
    check(!letter.is_rendezvous, "the message comes with its data", where);
    check_equal(letter.length, length, "the message's length", where);
    check_pattern(letter.data, length, seed, 0, where);
    ucp_am_data_release(node_.worker, letter.data);
    return letter;
}
