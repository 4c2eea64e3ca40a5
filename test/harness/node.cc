#include "node.h"

#include "op.h"

std::atomic<unsigned> requests_initialised;
std::atomic<unsigned> requests_cleaned_up;

static thread_local bool on_user_thread;

void mark_user_thread()
{
    on_user_thread = true;
}

void check_user_thread()
{
    check(on_user_thread, "callbacks run only on the user's threads");
}

std::vector<Path> Endpoint::paths() const
{
    std::vector<Path> found;
    laneway_ep_lanes(
        handle,
        [](const laneway_lane_t *lane, void *list) {
            static_cast<std::vector<Path> *>(list)->push_back(
                {lane->lane,
                 lane->remote,
                 lane->state,
                 lane->reason,
                 {lane->thresholds, lane->thresholds + lane->num_thresholds},
                 lane->device,
                 lane->bytes_sent,
                 lane->bytes_received,
                 lane->bytes_replayed,
                 lane->uses,
                 lane->failures});
        },
        &found);
    return found;
}

Path Endpoint::active_path(Where where)
{
    Op().flush(*this).succeeds(where);
    Path active{};
    unsigned count = 0;
    for (const Path &path : paths()) {
        check(!path.reason.empty(), "every path has a reason", where);
        if (path.state == LANEWAY_LANE_ACTIVE) {
            active = path;
            ++count;
        }
    }
    check_equal(count, 1, "the number of active lanes", where);
    return active;
}

void Endpoint::check_lane(const Lane &lane, Where where)
{
    const Path path = active_path(where);
    if (path.lane != lane.active) {
        fail("the active lane is " + path.lane + ", not " + lane.active, where);
    }
    check_contains(path.remote, lane.remote, where);
}

void await_failure_without_progress(const Endpoint &endpoint, Where where)
{
    char cause[200];
    for (Patience patience(where);
         laneway_ep_error(endpoint.handle, cause, sizeof(cause)) == UCS_OK;) {
        sleep_for(10ms);
        patience.pause(false);
    }
}

Node::~Node()
{
    destroy();
}

void Node::open(ucs_thread_mode_t thread_mode)
{
    ucp_params_t params{};
    params.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_REQUEST_SIZE |
                        UCP_PARAM_FIELD_REQUEST_INIT | UCP_PARAM_FIELD_REQUEST_CLEANUP;
    params.features = ALL_FEATURES;
    params.request_size = sizeof(RequestArea);
    params.request_init = [](void *request) {
        check_user_thread();
        *static_cast<RequestArea *>(request) = {RequestArea::MAGIC, 0};
        ++requests_initialised;
    };
    params.request_cleanup = [](void *request) {
        check_user_thread();
        CHECK_EQ(static_cast<RequestArea *>(request)->magic, RequestArea::MAGIC);
        ++requests_cleaned_up;
    };
    ucp_config_t *config = nullptr;
    CHECK_OK(ucp_config_read(nullptr, nullptr, &config));
    CHECK_OK(ucp_init(&params, config, &context));
    ucp_config_release(config);

    ucp_worker_params_t worker_params{};
    worker_params.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
    worker_params.thread_mode = thread_mode;
    CHECK_OK(ucp_worker_create(context, &worker_params, &worker));
}

void Node::destroy()
{
    if (worker != nullptr) {
        ucp_worker_destroy(worker);
        worker = nullptr;
    }
    if (context != nullptr) {
        ucp_cleanup(context);
        context = nullptr;
    }
    for (Endpoint &endpoint : endpoints) {
        endpoint.handle = nullptr;
    }
}

std::string Node::address(uint32_t flags) const
{
    ucp_worker_attr_t attr{};
    attr.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS;
    attr.address_flags = flags;
    CHECK_OK(ucp_worker_query(worker, &attr));
    std::string bytes(reinterpret_cast<const char *>(attr.address), attr.address_length);
    ucp_worker_release_address(worker, attr.address);
    return bytes;
}

Endpoint &Node::connect(const std::string &address, Errors errors, Where where)
{
    // As in Open MPI, the address is misaligned, and gone right after the call.
    std::string copy = "?" + address;
    Endpoint &endpoint = endpoints.emplace_back();
    check_status(try_connect(&copy[1], &endpoint, errors), UCS_OK, "ucp_ep_create", where);
    copy.assign(copy.size(), '?');
    return endpoint;
}

void add_error_handler(ucp_ep_params_t *params, Endpoint *endpoint)
{
    params->field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params->err_mode = UCP_ERR_HANDLING_MODE_PEER;
    params->err_handler.arg = endpoint;
    params->err_handler.cb = [](void *arg, ucp_ep_h handle, ucs_status_t status) {
        auto *failed = static_cast<Endpoint *>(arg);
        check_user_thread();
        CHECK(handle == failed->handle);
        CHECK_EQ(++failed->failures, 1);
        failed->failure = status;
    };
}

ucs_status_t Node::try_connect(const void *address, Endpoint *endpoint, Errors errors)
{
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    params.address = static_cast<const ucp_address_t *>(address);
    if (errors == Errors::HANDLED) {
        add_error_handler(&params, endpoint);
    }
    endpoint->node = this;
    return ucp_ep_create(worker, &params, &endpoint->handle);
}

bool Node::progress() const
{
    return worker != nullptr && ucp_worker_progress(worker) != 0;
}

void Node::progress_for(Clock::duration duration) const
{
    const Clock::time_point end = Clock::now() + duration;
    progress_until([end] { return Clock::now() >= end; });
}

bool Node::has_message(ucp_tag_t tag, ucp_tag_t mask) const
{
    ucp_tag_recv_info_t info{};
    return ucp_tag_probe_nb(worker, tag, mask, 0, &info) != nullptr;
}

void Node::await_message(ucp_tag_t tag, Where where) const
{
    progress_until([&] { return has_message(tag); }, where);
}

Sibling::Sibling(const Node &other)
{
    const ucp_worker_params_t params{};
    CHECK_OK(ucp_worker_create(other.context, &params, &worker));
}

Sibling::~Sibling()
{
    ucp_worker_destroy(worker);
    worker = nullptr;
}
