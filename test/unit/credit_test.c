/* The receiver's real bookkeeping, against modelled senders whose frames take their time. */
#include "c_case.h"
#include "fake_lane.h"

#include <ucp/proto/flow.h>

#define ACCOUNT     UCP_ACCOUNT_PAYLOAD
#define SENDERS_MAX 48
#define STEPS       1500

/* What a peer may commit on top of the budget: its first window, a little held, and one more. */
#define PER_PEER_MAX (3 * UCP_CREDIT_WINDOW_MIN)

typedef struct sender {
    ucp_peer_t *at_receiver;
    ucp_peer_t self;      /* only its credits are used */
    fake_lane_t messages; /* their costs, on the way to the receiver */
    fake_lane_t held;     /* their costs, once there and unexpected */
    fake_lane_t credits;  /* frames on the way back */
} sender_t;

typedef struct model {
    ucp_worker_t receiver;
    size_t budget;
    unsigned count;
    sender_t senders[SENDERS_MAX];
} model_t;

static void push_cost(fake_lane_t *queue, size_t cost)
{
    queue->conn.ops->write(&queue->conn, &(struct iovec){&cost, sizeof(cost)}, 1);
}

static bool pop(fake_lane_t *queue, void *item, size_t size)
{
    if (fake_lane_in_flight(queue) == 0) {
        return false;
    }
    memcpy(item, fake_lane_deliver(queue, size), size);
    return true;
}

static void model_init(model_t *model, size_t budget, unsigned count)
{
    ucp_worker_t *worker = &model->receiver;

    *model = (model_t){.budget = budget, .count = count};
    worker->channels.buffers = &worker->buffers;
    worker->budgets[ACCOUNT].size = budget;
    TAILQ_INIT(&worker->active_peers);
    TAILQ_INIT(&worker->starved_peers[ACCOUNT]);
    for (unsigned i = 0; i < count; i++) {
        sender_t *sender = &model->senders[i];

        sender->at_receiver = ucp_peer_get(worker, (ucp_peer_key_t){.worker_id = i + 1});
        REQUIRE(sender->at_receiver != NULL);
        sender->self.credits[ACCOUNT] = ucp_credit_initial();
        fake_lane_init(&sender->messages, (uct_caps_t){0});
        fake_lane_init(&sender->held, (uct_caps_t){0});
        fake_lane_init(&sender->credits, (uct_caps_t){0});
        ucp_channel_attach(&sender->at_receiver->channel, &sender->credits.conn, 0, 0);
    }
}

static bool try_send(sender_t *sender, size_t length)
{
    ucp_credit_t *credit = &sender->self.credits[ACCOUNT];

    if (!ucp_credit_covers(credit, ucp_credit_cost(length))) {
        return false;
    }
    credit->spent += ucp_credit_cost(length);
    push_cost(&sender->messages, ucp_credit_cost(length));
    return true;
}

static bool deliver_message(sender_t *sender, bool unexpected)
{
    size_t cost;

    if (!pop(&sender->messages, &cost, sizeof(cost))) {
        return false;
    }
    REQUIRE(ucp_flow_check(sender->at_receiver, ACCOUNT, cost));
    ucp_flow_charge(sender->at_receiver, ACCOUNT, cost, unexpected);
    if (unexpected) {
        push_cost(&sender->held, cost);
    }
    return true;
}

static bool deliver_credit(sender_t *sender)
{
    ucp_any_frame_t frame;

    ucp_channel_pump(&sender->at_receiver->channel);
    if (!pop(&sender->credits, &frame, sizeof(frame.credit))) {
        return false;
    }
    REQUIRE(frame.credit.limit >= sender->self.credits[ACCOUNT].limit);
    ucp_flow_handle_credit(&sender->self, &frame, NULL);
    return true;
}

static bool release_message(sender_t *sender)
{
    size_t cost;

    if (!pop(&sender->held, &cost, sizeof(cost))) {
        return false;
    }
    ucp_flow_release(sender->at_receiver, ACCOUNT, cost);
    return true;
}

static void require_within_budget(const model_t *model)
{
    size_t committed = 0;

    for (unsigned i = 0; i < model->count; i++) {
        const ucp_grant_t *grant = &model->senders[i].at_receiver->grants[ACCOUNT];

        committed += grant->held + (grant->credit.limit - grant->credit.spent);
    }
    REQUIRE_EQ(model->receiver.budgets[ACCOUNT].committed, committed);
    REQUIRE(committed <= model->budget + model->count * PER_PEER_MAX);
}

/* With nothing in flight, no word is coming: the sender must not think that it is. */
static void settle(sender_t *sender, bool unexpected)
{
    const ucp_credit_t *credit = &sender->self.credits[ACCOUNT];

    while (deliver_message(sender, unexpected) || deliver_credit(sender)) {
    }
    for (size_t length = 1; length <= UCP_FRAME_PAYLOAD_MAX; length *= 2) {
        REQUIRE(ucp_credit_covers(credit, ucp_credit_cost(length)) ||
                !ucp_credit_is_coming(credit, ucp_credit_cost(length)));
    }
}

static void flood(sender_t *sender, model_t *model)
{
    while (try_send(sender, UCP_FRAME_PAYLOAD_SMALL)) {
        settle(sender, true);
        require_within_budget(model);
    }
    REQUIRE(sender->self.credits[ACCOUNT].refused);
}

/* Once everything is received, everyone has credit; once everyone has left, nothing is owed. */
static void model_finish(model_t *model)
{
    sender_t *end = model->senders + model->count;

    for (sender_t *sender = model->senders; sender < end; sender++) {
        settle(sender, true);
        while (release_message(sender)) {
        }
    }
    for (sender_t *sender = model->senders; sender < end; sender++) {
        settle(sender, true);
        REQUIRE(!sender->self.credits[ACCOUNT].refused);
        REQUIRE(try_send(sender, UCP_FRAME_PAYLOAD_SMALL));
    }
    for (sender_t *sender = model->senders; sender < end; sender++) {
        ucp_peer_forget_if_unused(sender->at_receiver);
        fake_lane_cleanup(&sender->messages);
        fake_lane_cleanup(&sender->held);
        fake_lane_cleanup(&sender->credits);
    }
    REQUIRE_EQ(model->receiver.budgets[ACCOUNT].committed, 0);
    REQUIRE_EQ(model->receiver.budgets[ACCOUNT].size, model->budget);
    ucs_buffers_cleanup(&model->receiver.buffers);
}

SEEDED_CASE(Credit, StaysWithinBudgetAndLeavesNoSenderWaiting, 400)
{
    unsigned release_odds = random_size(6);
    model_t model;

    model_init(&model, ONE_IN(8) ? 0 : 16 * UCS_KIB * random_size(11),
               1 + random_below(SENDERS_MAX));
    for (unsigned step = 0; step < STEPS; step++) {
        sender_t *sender = &model.senders[random_size(6) % model.count];

        for (size_t burst = random_size(4); burst > 0; burst--) {
            try_send(sender, UCP_FRAME_PAYLOAD_MAX >> random_below(12));
            if (!ONE_IN(3)) {
                deliver_message(sender, !ONE_IN(4));
            }
            if (ONE_IN(release_odds)) {
                release_message(sender);
            }
        }
        if (ONE_IN(8)) {
            settle(sender, true);
        } else if (ONE_IN(2)) {
            deliver_credit(sender);
        }
        require_within_budget(&model);
    }
    model_finish(&model);
}

CASE(Credit, AFlooderDoesNotShutOutAnother)
{
    model_t model;

    model_init(&model, 4 * UCS_MIB, 2);
    flood(&model.senders[0], &model);
    REQUIRE(model.senders[0].at_receiver->grants[ACCOUNT].held >= model.budget / 2);
    for (unsigned i = 0; i < 2000; i++) {
        REQUIRE(try_send(&model.senders[1], UCP_FRAME_PAYLOAD_SMALL));
        settle(&model.senders[1], i % 2 == 0);
        release_message(&model.senders[1]);
        require_within_budget(&model);
    }
    model_finish(&model);
}

CASE(Credit, MemoryThatOneSenderFreesFeedsTheOthers)
{
    model_t model;

    model_init(&model, 4 * UCS_MIB, 4);
    for (unsigned i = 0; i < model.count; i++) {
        flood(&model.senders[i], &model);
    }
    while (release_message(&model.senders[0])) {
    }
    for (unsigned i = 0; i < model.count; i++) {
        settle(&model.senders[i], true);
        REQUIRE(try_send(&model.senders[i], UCP_FRAME_PAYLOAD_SMALL));
    }
    model_finish(&model);
}
