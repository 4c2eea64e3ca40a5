#include "cluster.h"

#include "c_case.h"
#include "shim.h"

#include <chrono>
#include <thread>

using namespace std::chrono_literals;

Cluster::Cluster(const char *lane) : lane_(lane)
{
    ucp_params_t params{};
    params.field_mask = UCP_PARAM_FIELD_FEATURES;
    params.features = UCP_FEATURE_TAG | UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64;

    ucp_config_t *config = nullptr;
    REQUIRE_EQ(ucp_config_read(nullptr, nullptr, &config), UCS_OK);
    REQUIRE_EQ(ucp_config_modify(config, "TLS", lane), UCS_OK);
    REQUIRE_EQ(ucp_config_modify(config, "NET_DEVICES", "lo"), UCS_OK);
    REQUIRE_EQ(ucp_init(&params, config, &context), UCS_OK);
    ucp_config_release(config);
}

Cluster::~Cluster()
{
    for (ucp_worker_h worker : workers_) {
        ucp_worker_destroy(worker);
    }
    ucp_cleanup(context);
}

ucp_worker_h Cluster::add_worker()
{
    const ucp_worker_params_t params{};
    ucp_worker_h worker = nullptr;
    REQUIRE_EQ(ucp_worker_create(context, &params, &worker), UCS_OK);
    return workers_.emplace_back(worker);
}

Link &Cluster::link(ucp_worker_h from, ucp_worker_h to)
{
    Link &added = links_.emplace_back(Link{from, to, nullptr, UCS_OK});
    ucp_address_t *address = nullptr;
    size_t length = 0;
    REQUIRE_EQ(ucp_worker_get_address(to, &address, &length), UCS_OK);

    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                        UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params.address = address;
    params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    params.err_handler.arg = &added;
    params.err_handler.cb = [](void *arg, ucp_ep_h, ucs_status_t status) {
        static_cast<Link *>(arg)->failure = status;
    };
    REQUIRE_EQ(ucp_ep_create(from, &params, &added.ep), UCS_OK);
    ucp_worker_release_address(to, address);
    return added;
}

void Cluster::require_lane(const Link &link) const
{
    REQUIRE_EQ(link.failure, UCS_OK);
    REQUIRE(lane_ == shim_lane_name(link.ep));
}

void Cluster::progress_until(const std::function<bool()> &holds, ucp_worker_h idle)
{
    const auto deadline = std::chrono::steady_clock::now() + 20s;

    for (unsigned round = 1; !holds(); ++round) {
        REQUIRE(std::chrono::steady_clock::now() < deadline);
        for (ucp_worker_h worker : workers_) {
            if (worker != idle) {
                ucp_worker_progress(worker);
            }
        }
        if (round % 4096 == 0) {
            std::this_thread::sleep_for(50us);
        }
    }
}

ucs_status_t Cluster::wait(ucs_status_ptr_t operation, ucp_worker_h idle)
{
    if (!UCS_PTR_IS_PTR(operation)) {
        return UCS_PTR_STATUS(operation);
    }
    progress_until([=] { return ucp_request_check_status(operation) != UCS_INPROGRESS; }, idle);
    const ucs_status_t status = ucp_request_check_status(operation);
    ucp_request_free(operation);
    return status;
}

static ucp_tag_t tag_of(const Transfer &transfer)
{
    return reinterpret_cast<uintptr_t>(&transfer);
}

Transfer &Cluster::prepare(size_t length)
{
    Transfer &added = transfers_.emplace_back();
    added.sent.resize(length);
    added.received.resize(length);
    random_fill(added.sent.data(), length);
    return added;
}

void Cluster::start_send(const Link &link, Transfer &transfer, bool synchronous)
{
    transfer.send = (synchronous ? ucp_tag_send_sync_nbx : ucp_tag_send_nbx)(
        link.ep, transfer.sent.data(), transfer.sent.size(), tag_of(transfer), &NO_PARAM);
}

void Cluster::start_receive(const Link &link, Transfer &transfer)
{
    transfer.receive = ucp_tag_recv_nbx(link.to, transfer.received.data(), transfer.received.size(),
                                        tag_of(transfer), ~ucp_tag_t{0}, &NO_PARAM);
}

void Cluster::finish(Transfer &transfer)
{
    REQUIRE_EQ(wait(transfer.send), UCS_OK);
    REQUIRE_EQ(wait(transfer.receive), UCS_OK);
    REQUIRE(transfer.received == transfer.sent);
}

void Cluster::transfer(const Link &link, size_t length)
{
    Transfer &started = prepare(length);
    start_send(link, started);
    start_receive(link, started);
    finish(started);
    require_lane(link);
}
