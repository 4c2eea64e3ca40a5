// The paths that skip a request, a queue or a peer must behave as the general ones do.
#include "c_case.h"
#include "cluster.h"
#include "shim.h"

#include <laneway.h>

#include <algorithm>
#include <malloc.h>

namespace
{

constexpr ucp_tag_t TAG = 7;
constexpr ucp_tag_t EXACT = ~ucp_tag_t{0};

struct Receive {
    std::string bytes;
    void *request = nullptr;
    const Receive *earlier = nullptr;
    const Receive *later = nullptr;
};

bool is_over(const Receive &receive)
{
    return ucp_request_check_status(receive.request) != UCS_INPROGRESS;
}

void check_neighbours(void *, ucs_status_t, const ucp_tag_recv_info_t *, void *arg)
{
    const auto *receive = static_cast<const Receive *>(arg);
    REQUIRE(receive->earlier == nullptr || is_over(*receive->earlier));
    REQUIRE(receive->later == nullptr || !is_over(*receive->later));
}

void post(ucp_worker_h worker, Receive &receive, size_t capacity)
{
    ucp_request_param_t param{};
    param.op_attr_mask = ONE_IN(4) ? UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA : 0;
    param.cb.recv = check_neighbours;
    param.user_data = &receive;
    receive.bytes.assign(capacity + 1, '!');
    receive.request = ucp_tag_recv_nbx(worker, receive.bytes.data(), capacity, TAG,
                                       ONE_IN(3) ? 0 : EXACT, &param);
    REQUIRE(UCS_PTR_IS_PTR(receive.request));
}

void check(const Receive &receive, const std::string &sent)
{
    const size_t capacity = receive.bytes.size() - 1;
    std::string expected = sent.substr(0, capacity);
    ucp_tag_recv_info_t info{};

    expected.resize(capacity + 1, '!');
    REQUIRE_EQ(ucp_tag_recv_request_test(receive.request, &info),
               sent.size() > capacity ? UCS_ERR_MESSAGE_TRUNCATED : UCS_OK);
    REQUIRE(info.sender_tag == TAG && info.length == sent.size() && receive.bytes == expected);
}

std::string random_bytes(size_t length)
{
    std::string bytes(length, 0);
    random_fill(bytes.data(), length);
    return bytes;
}

// The first credit is too little to fill a lane, or to make a burst of large sends.
void open_windows(Cluster &cluster, const Link &link)
{
    for (unsigned i = 0; i < 200; ++i) {
        cluster.transfer(link, 30000);
    }
}

size_t heap_in_use()
{
    return mallinfo2().uordblks;
}

} // namespace

// More than a ring holds, so that some go by the queue.
LANE_CASE(Shortcuts, ReceivesEndInOrderWithOrWithoutCallbacks, 5)
{
    const Link &link = cluster.link(cluster.add_worker(), cluster.add_worker());
    std::vector<Receive> receives(600);
    std::vector<std::string> sent;
    std::vector<ucs_status_ptr_t> sends;

    cluster.transfer(link, 1);
    for (size_t i = 0; i < receives.size(); ++i) {
        sent.push_back(random_bytes(i % 200));
        receives[i].earlier = i > 0 ? &receives[i - 1] : nullptr;
        receives[i].later = i + 1 < receives.size() ? &receives[i + 1] : nullptr;
        post(link.to, receives[i], ONE_IN(8) ? random_below(200) : sent[i].size());
    }
    for (const std::string &bytes : sent) {
        sends.push_back(ucp_tag_send_nbx(link.ep, bytes.data(), bytes.size(), TAG, &NO_PARAM));
        if (ONE_IN(50)) {
            ucp_worker_progress(link.to);
        }
    }
    cluster.progress_until([&] { return is_over(receives.back()); });
    for (size_t i = 0; i < receives.size(); ++i) {
        REQUIRE_EQ(cluster.wait(sends[i]), UCS_OK);
        check(receives[i], sent[i]);
        ucp_request_free(receives[i].request);
    }
}

// The reader stops within a batch at each message that has no receive yet.
LANE_CASE(Shortcuts, AReaderThatPausesLosesNothing, 10)
{
    const Link &link = cluster.link(cluster.add_worker(), cluster.add_worker());
    std::vector<Transfer *> transfers;
    std::vector<Transfer *> unexpected;

    cluster.transfer(link, 1);
    for (unsigned i = 0; i < 500; ++i) {
        transfers.push_back(&cluster.prepare(random_size(ONE_IN(20) ? 14 : 7)));
        if (ONE_IN(3)) {
            unexpected.push_back(transfers.back());
        } else {
            cluster.start_receive(link, *transfers.back());
        }
    }
    for (Transfer *transfer : transfers) {
        cluster.start_send(link, *transfer);
    }
    cluster.transfer(link, 1);
    for (Transfer *transfer : unexpected) {
        cluster.start_receive(link, *transfer);
    }
    for (Transfer *transfer : transfers) {
        cluster.finish(*transfer);
    }
}

// Short frames join a backlog in place, among lent payloads and across the ends of its segments.
LANE_CASE(Shortcuts, ShortSendsKeepTheirOrderBehindAFullLane, 5)
{
    const Link &link = cluster.link(cluster.add_worker(), cluster.add_worker());
    std::vector<Receive> receives(3000);
    std::vector<std::string> sent;
    std::vector<ucs_status_ptr_t> sends;

    open_windows(cluster, link);
    for (Receive &receive : receives) {
        sent.push_back(random_bytes(ONE_IN(300) ? 10000 : random_below(110)));
        post(link.to, receive, sent.back().size());
    }
    for (const std::string &bytes : sent) {
        sends.push_back(ucp_tag_send_nbx(link.ep, bytes.data(), bytes.size(), TAG, &NO_PARAM));
        if (ONE_IN(100)) {
            ucp_worker_progress(ONE_IN(2) ? link.to : link.from);
        }
    }
    cluster.progress_until([&] { return is_over(receives.back()); });
    for (size_t i = 0; i < receives.size(); ++i) {
        REQUIRE_EQ(cluster.wait(sends[i]), UCS_OK);
        check(receives[i], sent[i]);
        ucp_request_free(receives[i].request);
    }
}

// As in a halo exchange, whose messages are to travel while the sender computes.
LANE_CASE(Shortcuts, AFewLargeSendsLeaveAtOnce, 5)
{
    const Link &link = cluster.link(cluster.add_worker(), cluster.add_worker());
    std::vector<Transfer *> transfers;

    open_windows(cluster, link);
    for (unsigned i = 0; i < 16; ++i) {
        transfers.push_back(&cluster.prepare(i % 2 == 0 ? 8 : 9000));
        cluster.start_receive(link, *transfers.back());
    }
    for (Transfer *transfer : transfers) {
        cluster.start_send(link, *transfer);
        REQUIRE(transfer->sent.size() == 8 || shim_backlog(link.ep) == 0);
    }
    for (Transfer *transfer : transfers) {
        cluster.finish(*transfer);
    }
}

// The sender reuses each buffer that it has back, and then makes no call.
LANE_CASE(Shortcuts, ABurstOfLargeSendsLeavesByItself, 10)
{
    const Link &link = cluster.link(cluster.add_worker(), cluster.add_worker());
    std::vector<Receive> receives(10 + random_below(12));
    std::vector<std::string> sent;
    std::vector<ucs_status_ptr_t> sends;

    open_windows(cluster, link);
    for (Receive &receive : receives) {
        sent.push_back(random_bytes(8000 + random_size(15)));
        post(link.to, receive, sent.back().size());
    }
    std::vector<std::string> buffers = sent;
    for (std::string &bytes : buffers) {
        sends.push_back(ucp_tag_send_nbx(link.ep, bytes.data(), bytes.size(), TAG, &NO_PARAM));
        if (sends.back() == nullptr) {
            bytes.assign(bytes.size(), '?');
        }
    }
    cluster.progress_until([&] { return std::all_of(receives.begin(), receives.end(), is_over); },
                           link.from);
    for (size_t i = 0; i < receives.size(); ++i) {
        REQUIRE_EQ(cluster.wait(sends[i]), UCS_OK);
        check(receives[i], sent[i]);
        ucp_request_free(receives[i].request);
    }
}

LANE_CASE(Shortcuts, AReceiveThatWasFreedStillGetsItsBytes, 1)
{
    const Link &link = cluster.link(cluster.add_worker(), cluster.add_worker());
    Transfer &transfer = cluster.prepare(8);

    cluster.transfer(link, 1);
    cluster.start_receive(link, transfer);
    ucp_request_free(transfer.receive);
    cluster.start_send(link, transfer);
    cluster.transfer(link, 1);
    REQUIRE_EQ(cluster.wait(transfer.send), UCS_OK);
    REQUIRE(transfer.received == transfer.sent);
}

CASE(Dormant, AnUnusedEndpointTakesUnderAKibibyte)
{
    constexpr size_t COUNT = 50;
    Cluster cluster("shm,tcp");
    ucp_worker_h worker = cluster.add_worker();
    std::vector<ucp_worker_h> others(COUNT);

    for (ucp_worker_h &other : others) {
        other = cluster.add_worker();
    }
    const size_t before = heap_in_use();
    for (ucp_worker_h other : others) {
        const Link &link = cluster.link(worker, other);
        ucp_ep_attr_t attributes{};
        attributes.field_mask = UCP_EP_ATTR_FIELD_NAME | UCP_EP_ATTR_FIELD_TRANSPORTS;
        REQUIRE_EQ(ucp_ep_query(link.ep, &attributes), UCS_OK);
        REQUIRE(laneway_ep_peer(link.ep) != 0 && shim_is_dormant(link.ep));
    }
    // A sanitizer's heap does not show here, so there only the checks above count.
    REQUIRE(heap_in_use() < before + COUNT * 1024);
}

LANE_CASE(Dormant, ThePeersOwnDialWakesIt, 1)
{
    ucp_worker_h first = cluster.add_worker();
    ucp_worker_h second = cluster.add_worker();
    const Link &unused = cluster.link(first, second);
    const Link &used = cluster.link(second, first);

    cluster.transfer(used, 8);
    cluster.require_lane(unused);
    cluster.transfer(unused, 8);
}

static ucs_status_ptr_t close_by_force(const Link &link)
{
    ucp_request_param_t param{};
    param.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    param.flags = UCP_EP_CLOSE_FLAG_FORCE;
    return ucp_ep_close_nbx(link.ep, &param);
}

// The sender is idle meanwhile, so it reads the acknowledgement together with the close.
LANE_CASE(ForcedClose, SparesAFlushThatItAcknowledges, 5)
{
    ucp_worker_h sender = cluster.add_worker();
    ucp_worker_h receiver = cluster.add_worker();
    const Link &link = cluster.link(sender, receiver);
    const Link &partner = cluster.link(receiver, sender);
    cluster.transfer(link, 8);

    Transfer &last = cluster.prepare(8);
    cluster.start_receive(link, last);
    cluster.start_send(link, last);
    ucs_status_ptr_t flush = ucp_ep_flush_nbx(link.ep, &NO_PARAM);
    cluster.progress_until([&] { return last.received == last.sent; }, sender);
    REQUIRE_EQ(cluster.wait(close_by_force(partner), sender), UCS_OK);

    REQUIRE_EQ(cluster.wait(flush), UCS_OK);
    cluster.finish(last);
    cluster.progress_until([&] { return link.failure != UCS_OK; });
    REQUIRE_EQ(cluster.wait(ucp_ep_close_nbx(link.ep, &NO_PARAM)), UCS_OK);
}

// A forced close fails the partner, which shows who that is.
LANE_CASE(Dormant, AClosedOneKeepsItsNumber, 1)
{
    ucp_worker_h first = cluster.add_worker();
    ucp_worker_h second = cluster.add_worker();

    REQUIRE_EQ(cluster.wait(ucp_ep_close_nbx(cluster.link(first, second).ep, &NO_PARAM)), UCS_OK);
    const Link &reopened = cluster.link(first, second);
    const Link &partner_of_closed = cluster.link(second, first);
    const Link &partner = cluster.link(second, first);

    cluster.transfer(reopened, 8);
    REQUIRE_EQ(cluster.wait(close_by_force(reopened)), UCS_OK);
    cluster.progress_until([&] { return partner.failure != UCS_OK; });
    cluster.transfer(partner_of_closed, 8);
}
