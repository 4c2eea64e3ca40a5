/* Tagged messages: receiving out of order by tag, and receiving a message of unknown length. */
#include "pair.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define TAG_GREETING 1
#define TAG_NUMBERS  2
#define WHOLE_TAG    UINT64_MAX /* as a mask; 0 would match any tag */

#define NUMBER_COUNT 1000000

static const ucp_request_param_t defaults;

static void send_both(ucp_worker_h worker, ucp_ep_h ep)
{
    static const char greeting[] = "hello";
    size_t size = NUMBER_COUNT * sizeof(uint32_t);
    uint32_t *numbers = allocate(size);
    ucs_status_ptr_t sends[2];

    for (uint32_t i = 0; i < NUMBER_COUNT; i++) {
        numbers[i] = i + 1;
    }

    /* Start both before waiting: a large send may not complete until it has been received. */
    sends[0] = ucp_tag_send_nbx(ep, numbers, size, TAG_NUMBERS, &defaults);
    sends[1] = ucp_tag_send_nbx(ep, greeting, sizeof(greeting), TAG_GREETING, &defaults);
    check(wait_for(worker, sends[0]), "sending the numbers");
    check(wait_for(worker, sends[1]), "sending the greeting");
    free(numbers);
}

/* It was sent second, but its tag picks it out. */
static void receive_greeting(ucp_worker_h worker)
{
    char text[32] = "";
    ucs_status_ptr_t receive =
        ucp_tag_recv_nbx(worker, text, sizeof(text) - 1, TAG_GREETING, WHOLE_TAG, &defaults);

    check(wait_for(worker, receive), "receiving the greeting");
    printf("greeting: %s\n", text);
}

static void receive_numbers(ucp_worker_h worker)
{
    ucp_tag_message_h message;
    ucp_tag_recv_info_t info;
    uint32_t *numbers;
    uint64_t sum = 0;
    size_t count;

    /* A probe tells the length. With `remove` set, no other receive can take the message. */
    while ((message = ucp_tag_probe_nb(worker, TAG_NUMBERS, WHOLE_TAG, 1, &info)) == NULL) {
        ucp_worker_progress(worker);
    }
    numbers = allocate(info.length);
    check(wait_for(worker, ucp_tag_msg_recv_nbx(worker, numbers, info.length, message, &defaults)),
          "receiving the numbers");

    count = info.length / sizeof(*numbers);
    for (size_t i = 0; i < count; i++) {
        sum += numbers[i];
    }
    printf("%zu numbers with the sum %" PRIu64 "\n", count, sum);
    free(numbers);
}

int main(void)
{
    bool is_sender = pair_start();
    node_t node = node_open(UCP_FEATURE_TAG);
    ucp_ep_h ep = pair_connect(node.worker);

    if (is_sender) {
        send_both(node.worker, ep);
    } else {
        receive_greeting(node.worker);
        receive_numbers(node.worker);
    }
    return pair_finish(node, ep);
}
